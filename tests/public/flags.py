"""Commands, their flags and the pytest fixtures, as one line of settings each, and what a change to those breaks."""

import math

import click
import yaml


def settings_of(command_path, parameters):
    """Return an entry for a command, and one for each argument and each spelling of a flag that its help shows."""
    entries = {command_path: {}}
    arguments = [parameter for parameter in parameters if isinstance(parameter, click.Argument)]
    for parameter in parameters:
        if parameter in arguments:
            entries[f"{command_path} ARGUMENT-{arguments.index(parameter) + 1}"] = _settings(parameter)
        elif not parameter.hidden:
            *short, name = sorted(parameter.opts, key=len)
            entries[f"{command_path} {name}"] = _settings(parameter)
            entries |= {f"{command_path} {each}": {"means": name} for each in short}
            entries |= {f"{command_path} {each}": {"negates": name} for each in parameter.secondary_opts}
    return entries


def _settings(parameter):
    info = parameter.to_info_dict()
    default = info["default"]
    settings = {
        "takes": None if info.get("is_flag") else info["type"]["name"],
        "choices": [*map(str, info["type"].get("choices", ()))],
        "min": info["type"].get("min"),
        "max": info["type"].get("max"),
        "default": list(default) if isinstance(default, tuple) else default,
        "envvar": info["envvar"],
        "required": info["required"],
        "repeats": info["multiple"] or info["nargs"] == -1,
    }
    return {name: value for name, value in settings.items() if value is not False and value not in (None, [])}


def to_text(entries):
    """Return entries as YAML, sorted, with one on each line."""
    flow = {"default_flow_style": True, "width": math.inf, "sort_keys": False}
    return "".join(f"{name}: {yaml.safe_dump(entries[name], **flow)}" for name in sorted(entries))


def breaks(recorded, current):
    """Yield a line for each way in which what worked with the `recorded` entries can fail with the `current` ones."""
    before, after = yaml.safe_load(recorded), yaml.safe_load(current)
    for name, old in before.items():
        if name not in after:
            yield f"{name} was removed"
            continue
        new = after[name]
        for setting in sorted(old.keys() | new.keys()):
            was, now = old.get(setting), new.get(setting)
            if was != now and not _widens(setting, was, now):
                yield f"{name}: {setting} changed from {was} to {now}"
    for name, new in after.items():
        if name not in before and new.get("required") and name.rpartition(" ")[0] in before:
            yield f"{name} is new, and required"


def _widens(setting, was, now):
    match setting:
        case "choices":
            return now is None or (was is not None and set(was) <= set(now))
        case "min" | "max":
            return now is None or (was is not None and (now < was) == (setting == "min"))
        case "required":
            return not now
        case "repeats" | "envvar":
            return not was
        case _:
            return False
