# Ends what a gateway started, once the gateway is gone: the system then closes this script's input.
# The first line is the tag in those processes' environment. Each later one is "+ GROUP" or "- GROUP".
trap '' HUP INT TERM PIPE
# Without a tag, nothing was started yet, and every process would match.
read -r tag || exit 0
groups=' '
while read -r change group; do
  case "$change$groups" in
    +*) groups="$groups$group " ;;
    -*" $group "*) groups="${groups%% "$group" *} ${groups#* "$group" }" ;;
  esac
done

# Prints "PID PARENT GROUP" for every process, and "PID" for those with the tag.
table() {
  if [ -r /proc/self/stat ]; then
    # The id is taken from the file's name, since a process chooses part of the text.
    grep -a '' /proc/[0-9]*/stat | sed -n 's|^/proc/\([0-9]*\)/.*) . \([0-9][0-9]* [0-9][0-9]*\) .*|\1 \2|p'
    grep -lF "$tag" /proc/[0-9]*/environ | cut -d / -f 3
  else
    ps -A -o pid=,ppid=,pgid=
    ps -A -ww -E -o pid=,command= | grep -F "$tag" | awk '{ print $1 }'
  fi
}

# Prints the members of the groups, the tagged, those given, and all their descendants.
members() {
  table | awk -v groups="$groups" -v given=" $* " '
    NF == 3 { parent[$1] = $2 }
    NF == 1 || index(groups, " " $3 " ") || index(given, " " $1 " ") { found[$1] = 1 }
    END {
      do {
        grew = 0
        for (pid in parent) if (!(pid in found) && parent[pid] in found) found[pid] = grew = 1
      } while (grew)
      for (pid in found) print pid
    }'
}

pids=$(members)
kill -s TERM $pids
sleep 1
kill -s KILL $(members $pids)
for group in $groups; do kill -s KILL -- "-$group"; done
