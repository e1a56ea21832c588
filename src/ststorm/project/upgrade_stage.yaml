# Keeps src/ststorm level with the installed package, so that an upgrade reruns the stages that it changes.
stages:
  package:
    wdir: ..
    cmd: python -m ststorm upgrade
    outs:
      - src/ststorm: {cache: false, persist: true}
      # A link to the installed package. As an output it may be missing, which a dependency may not.
      - .package-delete-if-broken: {cache: false, persist: true}
