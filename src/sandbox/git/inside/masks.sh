# To git, a masked file looks emptied and a masked folder's files look deleted. For as long as one git command runs,
# their entries in the index are marked so that git leaves them alone.

wg_index() { git -C "$wg_top" --git-dir="$wg_own" --work-tree="$wg_top" -c core.hooksPath=/dev/null "$@"; }

# Prints the entries under the masks whose tag, as `git ls-files -v` gives it, is among the letters in $1.
wg_entries() {
  local entry
  GIT_LITERAL_PATHSPECS=1 wg_index ls-files -zv -- "${wg_masked[@]}" | while IFS= read -r -d '' entry; do
    if [[ $1 == *"${entry:0:1}"* ]]; then printf '%s\0' "${entry:2}"; fi
  done
}

# Another git may hold the index for a moment.
wg_update_index() {
  local attempt
  for attempt in 1 2 3 4 5 6 7 8 9; do
    wg_index update-index "$1" -z --stdin <"$2" 2>/dev/null && return
    sleep 0.1
  done
  wg_index update-index "$1" -z --stdin <"$2"
}

# The live configuration can be read, so git would think it safe to replace. Once its entry has no file times, git
# refuses a checkout that changes it, as it does for a mask.
wg_forget_live_stat() {
  local entry
  [[ $wg_live == "$wg_top"/* ]] || return 0
  IFS= read -r -d '' entry < <(GIT_LITERAL_PATHSPECS=1 wg_index ls-files -zsv -- "$wg_live")
  [[ $entry == H* && $entry != *" e69de29bb2d1d6434b8b29ae775ad8c2e48c5391 "* ]] || return 0
  printf '%s\0' "${entry:2}" | wg_index update-index -z --index-info 2>/dev/null
}

wg_hide_masks() {
  [ "${#wg_masked[@]}" != 0 ] || return 0
  local unmarked=Hh
  wg_mark=skip-worktree
  # A sparse checkout sets and clears that mark by itself. A hard reset heeds no other, so it runs as in a full checkout.
  if [ "$(wg_index config --bool core.sparseCheckout)" = true ]; then
    if [[ $wg_command$wg_rest =~ ^stash\ (-|push|save|\ *$)|^reset.*\ --hard ]] && [ -n "$(wg_entries Hh | tr -d '\0')" ]; then
      export GIT_CONFIG_PARAMETERS="${GIT_CONFIG_PARAMETERS:+$GIT_CONFIG_PARAMETERS }'core.sparseCheckout=false'"
    else
      wg_mark=assume-unchanged unmarked=H
    fi
  fi
  if [[ $wg_command =~ ^(add|stage|update-index)$ ]]; then
    wg_entries HhSsMm >"$wg_temp/tracked"
    wg_variables+=(WORKGATE_GIT_UNSTAGES=1)
  fi
  wg_entries "$unmarked" >"$wg_temp/marked"
  [ -s "$wg_temp/marked" ] || return 0
  if [[ $wg_command =~ ^(status|diff.*|ls-files|grep|describe)$ || ! -w $wg_own ]]; then
    # These only read, and often run side by side, so they get a copy.
    cp -p "${GIT_INDEX_FILE:-$wg_own/index}" "$wg_temp/index" || return
    export GIT_INDEX_FILE=$wg_temp/index
  else
    # If this script is killed, nobody holds the pipe open any more, and the gateway then takes the marks away.
    wg_journal=$wg_own/workgate-marks-${wg_temp##*.}
    mkfifo "$wg_journal.alive" && exec 19<>"$wg_journal.alive" && cp "$wg_temp/marked" "$wg_journal.$wg_mark" || return
    wg_forget_live_stat
  fi
  wg_update_index "--$wg_mark" "$wg_temp/marked"
}

# Prints the names in its input that are ($1 is yes) or are not ($1 is no) in the file $2. Each ends in a NUL.
wg_select() {
  local name found known=$'\n'
  while IFS= read -r -d '' name; do known+=$name$'\n'; done <"$2"
  while IFS= read -r -d '' name; do
    if [[ $known == *$'\n'"$name"$'\n'* ]]; then found=yes; else found=no; fi
    if [ "$found" = "$1" ]; then printf '%s\0' "$name"; fi
  done
}

wg_restore_index() {
  if [ -n "$wg_journal" ]; then
    # An entry may have left the index meanwhile.
    wg_entries hSs | wg_select yes "$wg_temp/marked" >"$wg_temp/left"
    if wg_update_index "--no-$wg_mark" "$wg_temp/left"; then rm -f "$wg_journal".*; fi
  fi
  # An untracked mask is ignored, but `add --force` and a `!` in .gitignore overrule that.
  [ -f "$wg_temp/tracked" ] || return 0
  wg_entries H | wg_select no "$wg_temp/tracked" >"$wg_temp/added"
  [ -s "$wg_temp/added" ] && wg_update_index --force-remove "$wg_temp/added" || return 0
  echo "warning: not staged, since the sandbox masks it: $(tr '\0' ' ' <"$wg_temp/added")" >&2
}
