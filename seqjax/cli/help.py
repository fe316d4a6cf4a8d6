"""The text of --help, made from the same fields as the flags."""

import dataclasses
import inspect
import shutil
import textwrap
from collections.abc import Mapping

from seqjax.base.settings import Settings, kind_of, spell

_INDENT = 28


def overview(commands: Mapping[str, str]) -> str:
    lines = [f"  {name:<14}{summary}" for name, summary in commands.items()]
    ending = "seqjax COMMAND --help lists a command's flags. With no command, a demonstration runs."
    lines += [f"  {'FILE.py:NAME':<14}Run a task of your own."]
    tpu = (
        "--tpu=NAME --zone=ZONE runs a command on a Cloud TPU VM. It also takes --project=NAME,\n"
        "--internal_ip, --tunnel_through_iap and --dry_run."
    )
    return "\n".join(["usage: seqjax COMMAND [flags]", "", *lines, "", ending, tpu])


def command_help(usage: str, summary: str, *configs: type[Settings]) -> str:
    lines = [f"usage: seqjax {usage}", "", summary]
    for config in configs:
        fields = {field.name: field for field in dataclasses.fields(config)}
        for group in reversed(config.__mro__[:-2]):
            names = [name for name in inspect.get_annotations(group) if name in fields]
            if entries := [_entry(fields.pop(name)) for name in names]:
                lines += ["", f"{vars(group).get('title', 'This task')}:", *entries]
    ending = "--flagfile=FILE reads flags from a file, one a line; a later flag overrides it."
    return "\n".join([*lines, "", ending])


def _entry(field: dataclasses.Field) -> str:
    text, choices = field.metadata["help"], field.metadata["choices"]
    if not all(choice in text for choice in choices):
        text += f" One of {', '.join(choices)}."
    if kind_of(field) is bool:
        flag = f"--[no]{field.name}"
        text += " On by default." if field.default else ""
    else:
        flag = f"--{field.name}={spell(field.default) or '...'}"
    width = max(min(shutil.get_terminal_size().columns, 110), 60)
    first = f"  {flag}  ".ljust(_INDENT)
    indents: dict = {"initial_indent": first, "subsequent_indent": " " * _INDENT}
    return textwrap.fill(text, width, **indents) or first.rstrip()
