# Keeps src/ststorm level with the installed package, so that an upgrade reruns the stages that it changes.
stages:
  package:
    wdir: ..
    cmd: python -m ststorm upgrade
    deps: [.state/package]
    outs:
      - src/ststorm: {cache: false, persist: true}
