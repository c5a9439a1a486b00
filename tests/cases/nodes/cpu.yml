---
like: bare
gpus: []
paths: {/sys/module/nouveau/initstate: null}
