# The first process of a sandbox. It starts programs for the gateway, and when its input ends, so does the sandbox.
# A request is a line with a length, and that many bytes which set the wg_ variables.

start() {
  export -- "${wg_variables[@]}"
  eval "exec $wg_streams"
  if cd -- "$wg_directory" && type -P -- "${wg_program[0]}" >/dev/null; then
    echo "started $BASHPID" >&9
    unset OLDPWD
    exec -- "${wg_program[@]}" 9>&-
  fi
  echo missing >&9
}

supervise() {
  exec 9>"$wg_status" </dev/null >/dev/null 2>&1
  # Job control gives the program a process group of its own.
  set -m
  start &
  set +m
  trap '' HUP INT TERM
  wait "$!"
  echo "exited $?" >&9
}

# What the gateway inherited by accident would be a way out. 255 is this script.
for open in /proc/self/fd/*; do
  case ${open##*/} in 0 | 1 | 2 | 255) ;; *) eval "exec ${open##*/}>&-" ;; esac
done

set -m
echo ready
while read -r length && IFS= read -r -N "$length" request; do
  eval "$request"
  supervise &
  disown
done
