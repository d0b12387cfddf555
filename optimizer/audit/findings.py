"""What a check has to say."""

import linecache
from dataclasses import dataclass

from features.errors import Site


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str
    remedy: str
    site: Site | None
    fault: bool = True  # else a remark: worth knowing, but it may well be meant

    @property
    def code(self) -> str | None:
        """The user's line, where its file can still be read."""
        return (self.site and linecache.getline(self.site.file, self.site.line).strip()) or None

    def explain(self) -> str:
        text = f"{self.message} {self.remedy}"
        return self.site.explain(text) if self.site else text

    def to_dict(self) -> dict[str, object]:
        return {
            "kind": self.kind,
            "file": self.site.file if self.site else None,
            "line": self.site.line if self.site else None,
            "code": self.code,
            "message": self.message,
            "remedy": self.remedy,
        }
