"""A run goes by its folder, or by its name in the list that `runs` prints."""

from pathlib import Path

from evobt.config.settings import Settings, read_settings


def runs_folder() -> Path:
    settled = dict.fromkeys(Settings.model_fields.keys() - {"runs_dir"})
    return Path(read_settings({}, stored=settled).runs_dir).expanduser()


def locate_run(name: str) -> str:
    """A path that exists outranks a listed name. What is neither is left as it is."""
    if Path(name).expanduser().exists():
        return name
    listed = runs_folder() / name
    return str(listed) if listed.exists() else name
