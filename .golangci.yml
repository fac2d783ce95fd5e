version: "2"

run:
  build-tags: [hil]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  exclusions:
    presets: [std-error-handling]
    rules:
      # Methods that implement an interface are documented there.
      - linters: [revive]
        text: "exported method .* should have comment"
  settings:
    misspell:
      ignore-rules: [mosquitto]
    revive:
      enable-default-rules: true
      rules:
        - name: dot-imports
          arguments: [{allowedPackages: [thingward/safety]}]
    staticcheck:
      dot-import-whitelist: [thingward/safety]
    nolintlint:
      require-explanation: true
      require-specific: true
    # Which of our packages each folder may import. Tests may import any.
    depguard:
      rules:
        wot:
          list-mode: lax
          files: ["${base-path}/wot/**", "!$test"]
          allow: [thingward/wot]
          deny: [{pkg: thingward/, desc: wot stands alone}]
        ros2:
          list-mode: lax
          files: ["${base-path}/ros2/**", "!$test"]
          allow: [thingward/ros2]
          deny: [{pkg: thingward/, desc: ros2 is a library by itself}]
        drivers:
          list-mode: lax
          files: ["${base-path}/drivers/**", "!$test"]
          allow: [thingward/wot, thingward/ros2, thingward/drivers/internal]
          deny: [{pkg: thingward/, desc: drivers hold no policy}]
        safety:
          list-mode: lax
          files: ["${base-path}/safety/**", "!$test"]
          allow: [thingward/wot, thingward/safety]
          deny: [{pkg: thingward/, desc: the kernel knows only wot}]
        callers:
          list-mode: lax
          files: ["${base-path}/approvals/**", "${base-path}/rules/**", "${base-path}/agents/**", "!$test"]
          allow: [thingward/wot, thingward/safety, thingward/agents/]
          deny: [{pkg: thingward/, desc: devices are reached only through the kernel}]
        daemon:
          list-mode: lax
          files: ["${base-path}/daemon/**", "!$test"]
          deny: [{pkg: thingward/hil, desc: the daemon needs no simulator}]
        front-ends:
          list-mode: lax
          files: ["${base-path}/daemon/*/**", "!$test"]
          deny: [{pkg: thingward/drivers, desc: devices are reached only through the kernel}]
        footprint:
          list-mode: lax
          files: ["!$test"]
          allow: [github.com/plgd-dev/go-coap/v3/message, github.com/plgd-dev/go-coap/v3/udp/coder]
          deny: [{pkg: github.com/plgd-dev/go-coap, desc: its clients and servers add 3 MB to the binary}]
        cmd:
          list-mode: lax
          files: ["${base-path}/cmd/**", "!$test"]
          allow: [thingward/daemon, thingward/hil]
          deny: [{pkg: thingward/, desc: the command is a thin client of the daemon}]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
