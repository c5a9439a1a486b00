"""nvidia-cdi-hook create-symlinks."""

import json
import os
import sys

bundle = json.load(sys.stdin)["bundle"]
with open(os.path.join(bundle, "config.json")) as file:
    root = os.path.join(bundle, json.load(file)["root"]["path"])
for target, link in (word.split("::") for word in sys.argv if "::" in word):
    if not os.path.lexists(root + link):
        os.symlink(target, root + link)
