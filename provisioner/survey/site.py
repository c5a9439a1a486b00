"""What is known about the site's own arrangements."""

from provisioner.survey.raw import Survey
from provisioner.value import Value


class Site(Value):
    pass


def parse_site(survey: Survey) -> Site:
    return Site()
