version: 0.1
log:
  level: warn
storage:
  filesystem:
    rootdirectory: @FOLDER@/storage
http:
  addr: @ADDRESS@
  secret: lab
  tls:
    certificate: @FOLDER@/server.crt
    key: @FOLDER@/server.key
