---
like: bare
os: {ID: ubuntu, VERSION_ID: "24.04", VERSION_CODENAME: noble, PRETTY_NAME: Ubuntu 24.04}
files:
  /etc/apt/sources.list: deb http://mirror.example/ubuntu noble main restricted universe
