---
__provision_earlier_folder: /run/provision-engine
__provision_engine_edits: >-
  {{ __provision_docker_config.edits | default([]) + __provision_containerd_config.edits | default([]) }}
__provision_engine_changed: >-
  {{ (__provision_engine_edits + __provision_step.new_files + __provision_step.earlier_files) | length > 0 }}
