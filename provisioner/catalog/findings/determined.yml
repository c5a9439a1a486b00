---
title: Determined
entries:
  determined-needs-docker:
    cause: The node's engine is not Docker, Docker does not show its containers and volumes, or it does not run on a system where provision installs nothing.
    action: Blocks the node.
    fix: "Set `provision_engine: docker`, or install and start Docker."
  determined-foreign:
    cause: A master or an agent that provision did not make runs on the node, or such a container has one of provision's names.
    action: Blocks the node, and leaves the container alone. A stopped master gets only a warning.
    fix: >-
      Stop the container. To keep its database, first dump it with `pg_dump -Fc`, and after the run
      restore it into `provision-determined-db` with `pg_restore`.
  determined-master-moved:
    cause: The inventory names another master than the node that has the master's or the database's container.
    action: Blocks both nodes, since the new master would start with an empty database.
    fix: Name the old master again, or move the database and remove the old containers.
  determined-postgres-major:
    cause: The database's image has another major version than the files in its volume.
    action: Blocks the node.
    fix: Use the earlier major version, or dump and restore the database.
  determined-downgrade:
    cause: A newer Determined has run on the database.
    action: Blocks the node.
    fix: Set `provision_determined_version` to that version or a later one.
  determined-image-unavailable:
    cause: Docker could not pull an image, or a bundle did not bring it.
    action: Fails the node before any container is stopped.
    fix: Check the version, the repository, the proxy and the site's CA.
  determined-not-running:
    cause: A container is missing, stopped or keeps ending, or the master's port is taken.
    action: >-
      Fails the node, and quotes the container's log. A run recreates a missing or stopped
      container.
    fix: See `docker logs` for the container, and run provision again.
  determined-master-unreachable:
    cause: The master does not answer this node.
    action: Fails the node, and leaves its agents as they are.
    fix: Open the port, or set `provision_determined_address` on the master.
  determined-version-differs:
    cause: The master does not run `provision_determined_version`.
    action: Fails the node, and leaves its agents as they are.
    fix: Run provision on the master too.
  determined-login-refused:
    cause: The password of `admin` is not the setting's. Determined reads the setting only for a new database.
    action: Fails the master's node.
    fix: Set `provision_determined_admin_password` to the present password.
  determined-blank-password:
    cause: The user `admin` or `determined` has no password, as can happen in an imported database.
    action: Fails the master's node.
    fix: Run `det user change-password` for each.
  determined-shared-password:
    cause: The user `determined` has the same password as `admin`, as it does in a new database.
    action: A run gives that user a random password. `verify` fails the master's node.
    fix: Run provision. To log in as that user, run `det user change-password determined` as `admin`.
  determined-plain-http:
    cause: The master listens on every address without TLS, as earlier releases of provision set it up.
    action: "`verify` fails the master's node. A run moves the cluster to TLS, or keeps a lone master local."
    fix: Run provision on the whole cluster.
  determined-certificate-missing:
    cause: An agent's node has no certificate and the master's node is not in the run, or `openssl` failed.
    action: Blocks or fails the node, and leaves its agents as they are.
    fix: Include the master's node in the run, and make sure that both have `openssl`.
  determined-agents-left-behind:
    cause: The master is to get TLS, or another port, address or authority, and the run cannot change all its agents.
    action: Blocks the master's node, and leaves the master running.
    fix: Run provision on the whole cluster. Stop the agents that the inventory does not have.
  determined-checkpoints-not-shared:
    sees: A trial that resumes on another node cannot find its checkpoint
    cause: Several nodes have agents, and `provision_determined_checkpoints` is not one folder that they all can write to.
    action: Blocks the node.
    fix: Mount one shared file system there on each, and move the checkpoints to it.
  determined-dump-failed:
    cause: "`pg_dump` failed before an upgrade, as on a full disk."
    action: Blocks the master's node. The old master goes on running, and its agents are resumed.
    fix: Make room in `/var/lib/provision`, and run provision again.
  determined-slots-differ:
    sees: The dashboard shows fewer agents or slots than the nodes have
    cause: An agent has not joined the master, or only some of a node's GPUs are in MIG mode.
    action: Fails the node, or warns of the mixed MIG modes.
    fix: See `docker logs` for the agent.
  determined-slots-disabled:
    cause: Someone has disabled an agent or a slot, or the agent has just lost the master.
    action: Warns, and leaves it disabled.
    fix: Run `det agent enable`, or see `docker logs` for the agent.
  determined-slots-unchecked:
    cause: The master's node is not in the run, or could not list the slots.
    action: Warns. It still checks the GPUs in the agent's container, and that the master answers.
    fix: Include the master's node in the run.
  determined-notebook:
    cause: The JupyterLab check has passed.
    action: Reports it.
    fix: Nothing to do. Turn `provision_determined_notebook` off to skip the check.
  determined-notebook-skipped:
    cause: Every GPU slot is busy or disabled.
    action: Warns, and queues no task.
    fix: Verify again when a slot is free.
  determined-notebook-failed:
    cause: JupyterLab ended, did not start in time, or was given no GPU.
    action: Ends the task and fails the master's node.
    fix: See `det notebook logs`. A large image needs a longer `provision_determined_timeout`.
  determined-dashboard:
    cause: The master has passed its checks.
    action: Prints the dashboard's URL.
    fix: Open the URL, and log in as `admin`.
