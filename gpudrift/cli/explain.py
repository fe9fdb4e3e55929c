import click

from gpudrift.cli.options import rule_ids


@click.command(epilog="\b\nExample:\n  gpudrift explain leaked-allocation")
@click.argument("rule", required=False, shell_complete=rule_ids)
def explain(rule: str | None) -> None:
    """Describe a rule, or list them all."""
    import difflib

    from gpudrift.cli.output import new_page, show
    from gpudrift.model.errors import InputError
    from gpudrift.report.rules import rule_list, rule_page
    from gpudrift.rules.catalogue import RULES

    page = new_page()
    if rule is None:
        rule_list(page)
    elif rule.lower() in RULES:
        rule_page(page, RULES[rule.lower()])
    else:
        nearest = [each for each in RULES if rule.lower() in each] or difflib.get_close_matches(rule.lower(), RULES, 1)
        hint = f"the nearest is {nearest[0]}" if nearest else "`gpudrift explain` lists them"
        raise InputError(f"there is no rule {rule}: {hint}")
    show(page)
