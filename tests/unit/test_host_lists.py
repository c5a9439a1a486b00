"""Lists of hosts, in the forms that people and their tools write."""

import json

import pytest

from provisioner import ranges
from provisioner.errors import InputError
from provisioner.inventory.host_lists import HostList, read_hosts
from provisioner.text import decode


def read(text, encoding="utf-8"):
    found = HostList()
    read_hosts(decode(text.encode(encoding), "f"), "f", found)
    return found


def brief(text, encoding="utf-8"):
    return [
        " ".join(map(str, (host.name, *host.variables.values(), *host.groups)))
        for host in read(text, encoding).hosts.values()
    ]


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("gpu[08-10]", "gpu08 gpu09 gpu10"),
        ("gpu[08:10]", "gpu08 gpu09 gpu10"),
        ("gpu[9-10]", "gpu9 gpu10"),
        ("gpu[01-02,07].example", "gpu01.example gpu02.example gpu07.example"),
        ("gpu[01:05:2]", "gpu01 gpu03 gpu05"),
        ("gpu[:1]", "gpu0 gpu1"),
        ("r[a:b]n[1-2]", "ran1 ran2 rbn1 rbn2"),
        ("gpu[1 \N{EN DASH} 2, 04]", "gpu1 gpu2 gpu04"),
    ],
)
def test_a_range(pattern, names):
    assert ranges.expand(pattern) == names.split()


@pytest.mark.parametrize(
    "text",
    [
        "gpu01\ngpu02\n",
        "\ufeffgpu01\r\ngpu02",
        "gpu01\rgpu02\r",
        "# ours\n\n  gpu01\t\n\tgpu02 # new\ngpu01\nGPU02\n",
        "GPU nodes 2026\n--------\nHostname\ngpu01\ngpu02\n",
        "Hosts:\ngpu01\ngpu02\n",
        "gpu01\n;gpu03\n; gpu04 is broken\ngpu02\n",
        "; nodes\ngpu01\ngpu02\n",
        "gpu01\ngpu02\n; old, nodes\n;gpu03\n",
        '{"hosts": "gpu[01-02]"}',
        "gpu01, gpu02\n",
        "gpu01;gpu02;\n",
        '"gpu01",\n"gpu02",\n',
        "gpu01 slots=8\ngpu02 slots=8\n",
        "gpu[01-02]\n",
        "NODELIST\ngpu[01,02]\n",
        "node/gpu01\nnode/gpu02\n",
        "- gpu01\n- gpu02\n",
        "hosts:\n\t- gpu01\n\t- gpu02\n",
        '["gpu01", "gpu02"]',
        '{"hosts": [{"Name": "gpu01"}, {"Name": "gpu02"}]}',
        "```\n\x1b[32mgpu01\x1b[0m\ngpu02\xa0\n```\n",
        "rack,name\nr1,gpu[01,02]\n",
    ],
)
def test_two_plain_hosts(text):
    assert brief(text) == ["gpu01", "gpu02"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "name,ip,group\ngpu01,192.0.2.1,train\ngpu02,192.0.2.2,\n",
        "Node list, Zürich;;\r\n;;\r\nHost Name;IP Address;Role\r\ngpu01 ; 192.0.2.1;TRAIN\r\n"
        "gpu02;192.0.2.2\r\nTotal;2;\r\n",
        'sep=,\n"Note","IP","Hostname","Group"\n"a,\nb",192.0.2.1,gpu01,train\n,192.0.2.2,gpu02,\n',
        "name\tip\tgroup\ngpu01\t192.0.2.1\ttrain\n# gpu09\ngpu02\t192.0.2.2\t\n",
        "| name | ip | group |\n| --- | --- | --- |\n| gpu01 | 192.0.2.1 | train |\n"
        "| gpu02 | 192.0.2.2 | |\n",
    ],
)
def test_a_table(text, encoding):
    assert brief(text, encoding) == ["gpu01 192.0.2.1 train", "gpu02 192.0.2.2"]


SINFO = """\
train*       up   infinite      2   idle gpu[01,03]
train*       up   infinite      1  down* gpu02
empty        up   infinite      0    n/a
"""
SINFO_NODES = "gpu01  1 train* idle\ngpu03  1 train* mix\ngpu02  1 train* down*\n"


@pytest.mark.parametrize(
    "text",
    [
        "PARTITION AVAIL  TIMELIMIT  NODES  STATE NODELIST\n" + SINFO,
        SINFO,
        "NODELIST   NODES PARTITION STATE\n" + SINFO_NODES,
        SINFO_NODES,
        "Fri Dec 25 10:00:00 2026\n"
        "PARTITION AVAIL TIMELIMIT JOB_SIZE ROOT OVERSUBS GROUPS NODES STATE RESERVATION NODELIST\n"
        "train*  up  infinite 1-infinite  no  NO  all  3  idle      gpu[01,03,02]\n",
        "PARTITION AVAIL TIMELIMIT NODES(A/I/O/T) NODELIST\ntrain* up 1:00 1/2/0/3 gpu[01,03,02]\n",
        "train* up 1:00 1/2/0/3 gpu[01,03,02]\n",
        json.dumps(
            {
                "sinfo": [
                    {
                        "nodes": {"nodes": ["gpu01", "gpu03", "gpu02"]},
                        "partition": {"name": "train"},
                    }
                ]
            }
        ),
    ],
)
def test_sinfo(text):
    assert brief(text) == ["gpu01 train", "gpu03 train", "gpu02 train"]


KUBECTL = """\
head   Ready                      control-plane  9d  v1.34.1  192.0.2.1  <none>  Ubuntu 24.04.1 LTS
gpu01  Ready,SchedulingDisabled   <none>         9d  v1.34.1  192.0.2.2  <none>  Ubuntu 24.04.1 LTS
"""
KUBECTL_YAML = """\
apiVersion: v1
items:
- kind: Node
  metadata: {name: head, labels: {node-role.kubernetes.io/control-plane: "", a/b: c}}
  status: {addresses: [{type: Hostname, address: head}, {type: InternalIP, address: 192.0.2.1}]}
- kind: Node
  metadata: {name: gpu01}
  status: {addresses: [{type: InternalIP, address: 192.0.2.2}]}
"""


@pytest.mark.parametrize(
    "text",
    [
        "NAME STATUS ROLES AGE VERSION INTERNAL-IP EXTERNAL-IP OS-IMAGE\n" + KUBECTL,
        KUBECTL,
        KUBECTL_YAML,
    ],
)
def test_kubectl(text):
    assert brief(text) == ["head 192.0.2.1 control_plane", "gpu01 192.0.2.2"]


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("NAME STATUS ROLES AGE VERSION\ngpu01 NotReady <none> 9d v1.34.1\n", ["gpu01"]),
        ("REASON USER TIMESTAMP NODELIST\nNot responding slurm 2026-01-01T0:0 gpu1\n", ["gpu1"]),
        ("192.0.2.1 gpu01 alias\ngpu02,192.0.2.2\n", ["gpu01 192.0.2.1", "gpu02 192.0.2.2"]),
        ("ops@gpu[1:2]:2222\n", ["gpu1 ops 2222", "gpu2 ops 2222"]),
        ("2001:db8::1\n[2001:db8::2]:22\n", ["2001:db8::1", "2001:db8::2 22"]),
        ("server\nalpha\nnode\n", ["server", "alpha", "node"]),
        ("gpu01\nhead # login, server\n", ["gpu01", "head"]),
        (";Name;IP\n;gpu01;192.0.2.1\n", ["gpu01 192.0.2.1"]),
        ("Rack ; Name\nr1 ; gpu01\n", ["gpu01"]),
        ('[{"name": "", "ip": "192.0.2.1"}]', ["192.0.2.1"]),
        ("ip,user\n192.0.2.1,ops\n", ["192.0.2.1 ops"]),
    ],
)
def test_other_lists(text, hosts):
    assert brief(text) == hosts


def test_what_is_left_out_is_told():
    assert read("Our fleet\nname,rack\ngpu01,r1\n").notes == [
        "f: not used: the columns rack.",
        "f, line 1: left out as a title.",
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("gpu01,rack1\ngpu02,rack1\n", "line 1: It is not clear"),
        ("gpu01\ngpu02 is broken\n", "line 2: It is not clear"),
        ("gpu01\n\ngpu[04-01]\n", "line 3: The range [04-01] ends before"),
        ("gpu01\ngpu[01-04\n", "line 2: The brackets"),
        ("gpu[1-999999999999]\n", "line 1: 'gpu[1-999999999999]' is more than the limit"),
        ("a[1-999]b[1-999]\n", "limit of 100,000 hosts"),
        ("-oProxyCommand\n", "not a host's name"),
        ("{{x}}\n", "not valid YAML"),
        ("name,ip\ngpu01,{{x}}\n", "line 2: '{{x}}' is not a host's name"),
        ("gpu01\n192.0.2.010\n", "line 2: '192.0.2.010' is not"),
        ("name,ip\na1,192.0.2.1\na1,192.0.2.2\n", "line 3: a1 is listed before"),
        ("name,ip\na[1-2],192.0.2.1\n", "line 2: Several hosts"),
        ("name,port\na1,70000\n", "line 2: '70000' is not a port"),
        ("name,group\n,train\n", "line 2: The row names no host"),
        ("name,group\na1,b,c\n", "line 2: The row has more cells"),
        ('name,note\na1,"open\na2,x\n', "line 2: A cell's quotes"),
        ("[gpu]\ngpu01\n", "line 1: This is an Ansible inventory"),
        ("---\nall:\n  hosts:\n", "line 2: This is an Ansible inventory"),
        ('{"all": {"hosts": {}}}', "not a list of hosts"),
        ('{"hosts": {"a1": {"ansible_host": "192.0.2.1"}}}', "not a list of hosts"),
        ('[{"name": "a1"}, {"name": null, "group": "b"}]', "Entry 2 names no host"),
        ("PK\3\4\24\0\0\0\10", "It is not text"),
    ],
)
def test_a_list_that_is_refused(text, said):
    with pytest.raises(InputError) as refused:
        read(text)
    assert said in refused.value.problems[0].cause
