---
# Bare to verified with builtin modules, and tuned: free strategy, no facts, one refresh of the
# package lists, one transaction and one reboot.
- name: Install the GPU nodes
  hosts: all
  become: true
  strategy: ansible.builtin.free
  gather_facts: false
  vars:
    driver: "{{ provision_driver_version }}"
    toolkit: "{{ provision_toolkit_version }}"
    driver_url: "{{ provision_driver_repo_url | replace('{dist}/{arch}', 'debian13/' ~ machine) }}"
    toolkit_url: "{{ provision_toolkit_repo_url | replace('{format}/{arch}', 'deb/' ~ dpkg_arch[machine]) }}"
    dpkg_arch: {x86_64: amd64, aarch64: arm64}
    kernel: "{{ uname.stdout.split()[0] }}"
    machine: "{{ uname.stdout.split()[1] }}"
    volume: /var/lib/nvidia-docker/volumes/nvidia_driver/{{ driver }}
  tasks:
    - name: Read the kernel and the architecture
      ansible.builtin.command: uname -r -m
      register: uname
      changed_when: false

    - name: Fetch the repositories' keys
      ansible.builtin.get_url:
        url: "{{ item.value }}"
        dest: /etc/apt/keyrings/provision-{{ item.key }}.asc
        mode: "0644"
      with_dict:
        driver: "{{ driver_url }}/8793F200.pub"
        toolkit: "{{ provision_toolkit_repo_key_url }}"

    - name: Add the repositories
      ansible.builtin.copy:
        dest: /etc/apt/sources.list.d/provision-{{ item.key }}.sources
        content: |
          Types: deb
          URIs: {{ item.value }}/
          Suites: ./
          Signed-By: /etc/apt/keyrings/provision-{{ item.key }}.asc
        mode: "0644"
      with_dict:
        driver: "{{ driver_url }}"
        toolkit: "{{ toolkit_url }}"

    - name: Turn on contrib, which NVIDIA's packages need
      ansible.builtin.lineinfile:
        path: /etc/apt/sources.list.d/debian.sources
        regexp: "^Components:"
        line: "Components: main contrib"

    - name: Pin the versions
      ansible.builtin.copy:
        dest: /etc/apt/preferences.d/00-provision-{{ item.name }}.pref
        content: |
          Package: {{ item.packages }}
          Pin: version {{ item.version }}-*
          Pin-Priority: 1001
        mode: "0644"
      loop:
        - {name: driver, version: "{{ driver }}", packages: "*nvidia* libcuda* libnv*"}
        - {name: toolkit, version: "{{ toolkit }}", packages: "*nvidia-container*"}

    - name: Blacklist nouveau
      ansible.builtin.copy:
        dest: /etc/modprobe.d/provision-blacklist.conf
        content: |
          blacklist nouveau
          blacklist nova_core
          options nouveau modeset=0
        mode: "0644"
      notify: [Rebuild the initramfs, Reboot]

    - name: Install the driver, the toolkit and Docker
      ansible.builtin.apt:
        name:
          - build-essential
          - dkms
          - linux-headers-{{ kernel }}
          - linux-headers-lab={{ kernel | replace('-lab', '') }}
          - nvidia-kernel-open-dkms
          - nvidia-driver-cuda
          - nvidia-persistenced
          - nvidia-container-toolkit
          - docker.io
          - docker-cli
        install_recommends: false
        update_cache: true
      notify: Reboot

    - name: Configure Docker
      ansible.builtin.copy:
        dest: /etc/docker/daemon.json
        content: "{{ config | to_nice_json }}"
        mode: "0644"
      vars:
        config:
          runtimes: {nvidia: {path: nvidia-container-runtime, args: []}}
          features: {cdi: true}
          exec-opts: [native.cgroupdriver=cgroupfs]
      notify: Reboot

    - name: Install the units that set the devices up at boot
      ansible.builtin.copy:
        src: "{{ item }}.service"
        dest: /etc/systemd/system/
        mode: "0644"
      loop: [provision-nvidia-devices, provision-dev-char]

    - name: Enable the units
      ansible.builtin.systemd_service: {name: "{{ item }}", enabled: true}
      loop: [provision-nvidia-devices, provision-dev-char, nvidia-persistenced]
      notify: Reboot

    - name: Build CDSW's driver volume
      ansible.builtin.shell:
        cmd: |
          set -e
          mkdir -p {{ volume }}/bin {{ volume }}/lib {{ volume }}/lib64
          cp /usr/bin/nvidia-smi /usr/bin/nvidia-persistenced {{ volume }}/bin
          cp /usr/lib/*-linux-gnu/*.so.{{ driver }} {{ volume }}/lib64
          ldconfig -n {{ volume }}/lib64
          ln -sf libcuda.so.{{ driver }} {{ volume }}/lib64/libcuda.so
        creates: "{{ volume }}/lib64/libcuda.so"

    - name: Turn on CDSW's GPUs
      ansible.builtin.lineinfile:
        path: /etc/cdsw/config/cdsw.conf
        regexp: ^{{ item.key }}=
        line: '{{ item.key }}="{{ item.value }}"'
      with_dict:
        NVIDIA_GPU_ENABLE: "true"
        NVIDIA_LIBRARY_PATH: "{{ volume }}/"

    - name: Reboot now if that is due
      ansible.builtin.meta: flush_handlers

    - name: Run nvidia-smi
      ansible.builtin.command: nvidia-smi -L
      register: gpus
      changed_when: false
      until: gpus.rc == 0
      retries: 30
      delay: 1

    - name: Run the test container, by the runtime and by CDI
      ansible.builtin.command: >-
        docker run --rm {{ item }} --entrypoint nvidia-smi {{ provision_test_image }} -L
      register: container
      changed_when: false
      failed_when: container.stdout != gpus.stdout
      loop: [--gpus all, --runtime=nvidia --gpus all, --device nvidia.com/gpu=all]

  handlers:
    - name: Rebuild the initramfs
      ansible.builtin.command: update-initramfs -u
      changed_when: true

    - name: Reboot
      ansible.builtin.reboot: {reboot_timeout: 1800}
