# The first process of a sandbox. It starts programs for the gateway until its input ends.
# A request is a line with a length, and that many bytes which set the wg_ variables.

start() {
  # The kernel's first choice to kill when memory runs out.
  echo 1000 >/proc/self/oom_score_adj
  export -- "${wg_variables[@]}"
  eval "exec $wg_streams"
  if cd -- "$wg_directory" && type -P -- "${wg_program[0]}" >/dev/null; then
    echo "started $BASHPID $wg_supervisor" >&9
    # Descriptor 8, if it is there, is closed once the gateway has put this process in its cgroups.
    read -r -u 8 wg_nothing 2>/dev/null
    unset OLDPWD
    exec -- "${wg_program[@]}" 8<&- 9>&-
  fi
  echo missing >&9
}

supervise() {
  exec 9>"$wg_status" </dev/null >/dev/null 2>&1
  wg_supervisor=$BASHPID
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

# It outlives a command's `pkill bash`. Signals that it ignored would be ignored by its programs too.
trap : HUP INT TERM
set -m
echo ready
while read -r length && IFS= read -r -N "$length" request; do
  eval "$request"
  supervise &
  disown
done
