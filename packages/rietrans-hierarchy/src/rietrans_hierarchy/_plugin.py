"""Registers the command, without importing it."""

from rietrans.plugins import Command, hookimpl


@hookimpl
def rietrans_commands() -> dict[str, Command]:
    return {"embed": Command("rietrans_hierarchy._cli:embed", "Embed a taxonomy or an ontology.")}
