---
requires_ansible: ">=2.19.0"
plugin_routing:
  modules:
    containerd_config:
      action_plugin: gpu.provision.module
    docker_config:
      action_plugin: gpu.provision.module
    driver_volume:
      action_plugin: gpu.provision.module
    wsl_boot:
      action_plugin: gpu.provision.module
