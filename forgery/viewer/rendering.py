"""The viewer's Jinja templates, which extend those of `forgery.reports`."""

from typing import Any

import jinja2

ENVIRONMENT = jinja2.Environment(
    loader=jinja2.ChoiceLoader([jinja2.PackageLoader("forgery.viewer"), jinja2.PackageLoader("forgery.reports")]),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


def render_template(template_name: str, **context: Any) -> str:
    return ENVIRONMENT.get_template(template_name).render(context)
