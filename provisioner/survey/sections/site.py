"""What the collector returns about the site's own arrangements."""

from provisioner.survey.sections import Section


class RawSite(Section):
    pass
