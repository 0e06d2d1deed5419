# Usage: guarded.sh NODE print-guarded.js PLAN COMMAND [ARGUMENT...]
# Becomes the guarded form of COMMAND, so that no process of ours stays between a wrapper and its server.
guarded=$(NODE_OPTIONS= WORKGATE_NODE_OPTIONS=$NODE_OPTIONS "$@" </dev/null) || exit 127
eval "$guarded"
