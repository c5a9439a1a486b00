"""Determined on one machine, which serves no other."""

import json

from provisioner.node.platforms.determined_api import reach
from tests.e2e.test_platform_determined import ADMIN, AUTHORITY, DATABASE
from tests.platforms.determined import images

JOIN = f"""
import ssl, urllib.request
context = ssl.create_default_context(cafile="{AUTHORITY}")
urllib.request.urlopen("https://127.0.0.1:8080/agents", b"{{}}", context=context)
"""


def test_a_lone_master_serves_its_own_tasks_and_no_other_machine(site):
    (node,) = site.boot("converged")
    settings = images.publish(site.lab) | {
        "provision_platforms": ["determined"],
        "provision_determined_master": True,
        "provision_determined_admin_password": ADMIN,
        "provision_determined_database_password": DATABASE,
        "provision_determined_notebook": True,
        "provision_determined_notebook_image": site.lab.settings()["provision_test_image"],
    }
    result = site.provision("-e", json.dumps(settings))
    assert result.states == {"gpu01": "changed"}, result
    assert "determined-notebook" in [each["code"] for each in result.nodes["gpu01"]["findings"]]
    assert "refused" in reach({"host": node.address, "port": 8080, "authority": None})["failure"]

    # A local user's agent, which has no certificate.
    assert "403: Forbidden" in node.run("python3", input=JOIN, check=False).stderr
