---
title: Kubernetes and OpenShift
entries:
  kubernetes-plugin-stopped:
    cause: A new device plugin did not offer the GPUs of the first node that got it.
    action: Gives that node its former plugin again. The others keep theirs, and end `skipped`.
    fix: Correct that node's error, which quotes the pod, and run provision again.
  drain-evicts:
    cause: The node is to be drained, and has pods that their owners replace without loss.
    action: Names each in the plan. A run evicts them once the pods that it waits for have ended.
    fix: To have one waited for, annotate it with `cluster-autoscaler.kubernetes.io/safe-to-evict=false`.
  kubectl-missing:
    cause: The controller has no kubectl or oc, or cannot run the one that is named.
    action: Blocks the node.
    fix: Install one, or set `provision_kubernetes_kubectl`.
  kubeconfig-unusable:
    sees: >-
      `context was not found`, `x509: certificate signed by unknown authority`
    cause: The kubeconfig is missing or garbled, lacks the context, or has other certificates than the cluster.
    action: Blocks the node. It never falls back on `localhost:8080`.
    fix: Set `provision_kubernetes_kubeconfig` and `provision_kubernetes_context`.
  cluster-unreachable:
    sees: >-
      `The connection to the server was refused`, `Unable to connect to the server`
    cause: Nothing answers at the kubeconfig's address, or what answers is no Kubernetes API.
    action: Blocks the node.
    fix: Make `kubectl get nodes` work on the controller.
  cluster-login-refused:
    sees: >-
      `You must be logged in to the server`
    cause: The kubeconfig's token or certificate has expired or is another cluster's, or its login helper failed.
    action: Blocks the node. It never asks for a password.
    fix: Log in again, or get a new kubeconfig.
  cluster-right-refused:
    sees: >-
      `is forbidden: User "ops" cannot list resource "nodes"`
    cause: The login lacks a permission that the plan needs.
    action: Blocks the node.
    fix: Have the permission granted, or choose another context.
  cluster-request-refused:
    cause: The API server or one of its admission policies rejected an object, or its answer is garbled.
    action: Fails the node, and quotes the server.
    fix: Correct what it names.
  pod-command-silent:
    cause: A command in a pod passed its deadline.
    action: Fails the node. The command may still run.
    fix: Look into the pod with `kubectl exec`.
  kubernetes-node-absent:
    cause: No node of the cluster has the host's boot id, name or address.
    action: Blocks the node, and lists the cluster's nodes. It joins no host to a cluster.
    fix: Choose the right kubeconfig and context, join the host, or set `provision_kubernetes_node_name`.
  kubernetes-wrong-cluster:
    cause: The cluster's node of that name or address is another machine.
    action: Blocks the node.
    fix: Choose the right kubeconfig and context, or correct `provision_kubernetes_node_name`.
  kubernetes-node-ambiguous:
    cause: Several of the cluster's nodes match the host.
    action: Blocks the node.
    fix: Set `provision_kubernetes_node_name`.
  kubernetes-node-not-ready:
    sees: >-
      `NotReady`
    cause: The kubelet is down or unhealthy, so the GPUs that it last reported prove nothing. Or it reports another boot id than the host's.
    action: Waits, then fails the node. It changes the cluster only once the boot ids agree.
    fix: See `journalctl -u kubelet`.
  kubernetes-node-cordoned:
    sees: >-
      `SchedulingDisabled`
    cause: The node is cordoned.
    action: Warns, and leaves it cordoned.
    fix: Run `kubectl uncordon`.
  kubernetes-engine-differs:
    cause: The kubelet uses another engine than the one that provision would configure.
    action: Blocks the node.
    fix: Set `provision_engine`.
  kubernetes-runtime-class-differs:
    cause: The RuntimeClass `nvidia` exists with another handler.
    action: Blocks the node, and leaves the class as it is.
    fix: Delete the class if nothing needs it.
  kubernetes-mig-strategy:
    sees: >-
      `invalid MIG configuration`
    cause: The strategy `single` is asked for, and the node has whole GPUs or several profiles.
    action: Blocks the node.
    fix: Set `provision_kubernetes_mig_strategy` to `mixed` or `auto`.
  kubernetes-gpus-missing:
    sees: >-
      `Insufficient nvidia.com/gpu`
    cause: >-
      The node's allocatable GPUs differ from those it has, because the device plugin is missing or
      not running.
    action: Waits for `provision_kubernetes_timeout`, then fails the node with the pod's own reason.
    fix: Correct what the pod names.
  kubernetes-gpus-shared:
    cause: Someone else's plugin offers a multiple of the node's GPUs, and no label says by what factor.
    action: Warns.
    fix: Run GPU Feature Discovery, which sets `nvidia.com/gpu.replicas`.
  kubernetes-plugin-theirs:
    cause: Someone else's device plugin serves the node.
    action: Adds none, takes its own off the node once the other is ready, and checks the count.
    fix: Nothing to do.
  kubernetes-plugin-doubled:
    cause: The GPU Operator has taken over a node that has provision's plugin, or someone else's plugin is there and is not ready.
    action: Warns, and leaves its plugin on the node.
    fix: >-
      For the Operator, take the label `provision/device-plugin` off the node. Otherwise repair the
      other plugin.
  kubernetes-unseen:
    cause: The plan is made from a saved survey, which shows nothing of the cluster.
    action: Plans only the node's own changes.
    fix: Plan against the live cluster to see its changes.
  gpu-operator-managed:
    cause: NVIDIA's GPU Operator runs its pods on the node.
    action: Warns, installs nothing and only verifies.
    fix: Make changes in the Operator's ClusterPolicy. If the Operator has left the node, remove its pods' folders from `/var/log/pods`, and reboot.
  gpu-operator-failing:
    cause: The GPU Operator has claimed the node, and its pods do not run there.
    action: Blocks the node, installs nothing, and quotes the pod.
    fix: Repair the Operator, or label the node `nvidia.com/gpu.deploy.operands=false`.
