"""Ways to find things in a page and to work it, as a user would."""

import re

TINY = {"Population": "8", "Generations": "2", "Fewest trades": "1"}


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def go(page, screen):
    page.get_by_role("navigation").get_by_role("link", name=screen).click()


def tab(page, name):
    page.get_by_role("tab", name=name).click()


def field(page, label):
    """The first control of that label. On the Data screen, the download's are left out."""
    own = f'[data-label="{label}"]:not(form *)'
    return page.locator(own).first.locator("input, select").first


def beside(page, label):
    """The error that stands beside a field, which is marked too."""
    return page.locator(f'[data-label="{label}"]:has([aria-invalid]) + .beside')


def enter(control, text):
    control.fill(text)
    control.press("Enter")


def fill_in(page, fields):
    for label, text in fields.items():
        field(page, label).fill(text)


def figure(page, label):
    return page.locator(".stats > div", has=page.get_by_text(label, exact=True)).locator("dd")


def fact(page, label):
    return page.locator(".facts dt", has_text=re.compile(f"^{label}$")).locator("+ dd")


def cells(page, table, label):
    row = page.get_by_role("table", name=table).first.get_by_role("row").filter(has_text=label)
    return row.first.get_by_role("cell")


def upload(page, files):
    """`files` has each one's bytes or text by its name."""
    page.locator("input[type=file]").set_input_files(
        [
            {"name": name, "mimeType": "text/csv", "buffer": c.encode() if type(c) is str else c}
            for name, c in files.items()
        ]
    )


def saved(page, label):
    with page.expect_download() as download:
        page.get_by_role("button", name=f"Download {label}").click()
    return download.value.path()


def hold(page, path):
    """Keep back the next request to this route. Call the result to wait for it, and get it."""
    held = []
    page.route(f"**/api/{path}", lambda route: held.append(route), times=1)

    def arrived():
        while not held:
            page.wait_for_timeout(20)
        return held[0]

    return arrived
