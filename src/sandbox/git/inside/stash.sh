# A repository's worktrees share one stash, so `git stash pop` would take whatever a sibling or the user put there last.
# A pinned session's entries carry a mark as their committer's address, and its `git stash` deals with those alone.

# Prints "stash@{N} COMMIT MESSAGE" for each, newest first. What `--autostash` leaves has no mark, but names its branch.
wg_own_entries() {
  local name commit mark subject message branch
  branch=$(wg_git symbolic-ref -q --short HEAD)
  wg_git stash list --format=%gd%x1f%H%x1f%ce%x1f%s%x1f%gs | while IFS=$'\037' read -r name commit mark subject message; do
    if [[ $mark == "$wg_stash_mark" || $subject == "On $branch: autostash" ]]; then echo "$name $commit $message"; fi
  done
}

# Prints the commit of the entry with this name or commit, or of the newest. With a second argument it prints the name.
wg_own_entry() {
  local name commit message
  while read -r name commit message; do
    [[ -z $1 || $1 == "$name" || $1 == "$commit" ]] || continue
    if [ -n "$2" ]; then echo "$name"; else echo "$commit"; fi
    return
  done < <(wg_own_entries)
  echo "error: this session has no stash entry${1:+ $1}. Other worktrees share the stash, and theirs are left alone." >&2
  return 1
}

# The numbers move when a sibling stashes, so one is looked up at the last moment.
wg_drop() {
  local name
  name=$(wg_own_entry "$1" name) && wg_git stash drop $wg_quiet "$name"
}

# Returns only if git itself should go on with the arguments as they are.
wg_stash() {
  local action=$1 word named= commit message words=() wg_quiet=
  export GIT_COMMITTER_EMAIL=$wg_stash_mark
  shift
  for word; do
    case $word in
    -h | --help) return ;;
    -q | --quiet) wg_quiet=-q words+=(-q) ;;
    -*) words+=("$word") ;;
    *) if [[ $action == branch && ${#words[@]} == 0 ]]; then words+=("$word"); else named=$word; fi ;;
    esac
  done
  case $action in
  list)
    [ $# = 0 ] || exec git "${wg_options[@]}" stash list "--committer=$wg_stash_mark" "$@"
    wg_own_entries | while read -r word commit message; do echo "$word: $message"; done
    ;;
  clear) wg_own_entries | while read -r word commit message; do wg_quiet=-q wg_drop "$commit" || exit; done ;;
  apply | branch | drop | pop | show)
    [[ $named =~ ^[0-9]{1,3}$ ]] && named="stash@{$named}"
    named=${named#refs/}
    [ "$named" != stash ] || named=
    # A commit is not a place in the shared list, and git drops nothing for one.
    [[ -z $named || $named == stash@* ]] || return
    commit=$(wg_own_entry "$named") || exit
    if [ "$action" != drop ]; then "$0" "${wg_options[@]}" stash "${action/pop/apply}" "${words[@]}" "$commit" || exit; fi
    [[ $action == apply || $action == show ]] || wg_drop "$commit"
    ;;
  *) return ;;
  esac
  exit
}

if [ -f "$(wg_git rev-parse --absolute-git-dir 2>/dev/null)/commondir" ]; then
  if [[ $wg_alias == stash* ]]; then wg_stash ${wg_alias#stash} "$@"; else wg_stash "$@"; fi
fi
