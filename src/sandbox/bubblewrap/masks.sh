# Lays masks in a running sandbox. Its arguments are the programs mount and readlink, and then triples of a kind of mask,
# the file that it shows, and a path.
set -e
mount=("$1" --no-mtab --no-canonicalize --internal-only)
readlink=$2
shift 2

# A command could swap a path for a link at any moment, and so get content of its choice mounted over a program that runs
# here. Such a mask therefore goes onto what was opened. An empty one needs no such care, and may cover what cannot be opened.
open_path() {
  exec 5<"$1"
  [ "$("$readlink" -n /proc/self/fd/5; echo .)" = "$1." ]
}

while [ "$#" -gt 0 ]; do
  case $1 in
    folder) "${mount[@]}" -t tmpfs -o ro,nosuid,nodev,mode=755 tmpfs "$3" ;;
    empty) "${mount[@]}" --bind "$2" "$3" ;;
    text)
      open_path "$3"
      "${mount[@]}" --bind "$2" /proc/self/fd/5
      ;;
    read)
      open_path "$3"
      "${mount[@]}" --rbind /proc/self/fd/5 /proc/self/fd/5
      "${mount[@]}" -o remount,bind,ro "$3"
      ;;
  esac
  shift 3
done
