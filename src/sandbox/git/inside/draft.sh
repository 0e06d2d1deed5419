# The repository's configuration is read-only. Git is given a draft of the common directory instead, in which all is a
# link to the real thing but the configuration. The gateway then takes over the changes that run no program.

wg_draft=$wg_temp/common

wg_open_draft() {
  [ -n "$wg_writes" ] || return 0
  local entry links=()
  wg_check_prune && wg_check_rename || return
  for entry in "$wg_common"/*; do
    case ${entry##*/} in config | config.lock | config.worktree | hooks | HEAD) ;; *) links+=("$entry") ;; esac
  done
  mkdir "$wg_draft" "$wg_draft/hooks" && ln -s "${links[@]}" "$wg_draft" || return
  # Git would replace a link when it renames the main checkout's branch.
  IFS= read -r wg_head <"$wg_common/HEAD"
  printf '%s\n' "$wg_head" >"$wg_draft/HEAD"
  IFS= read -r -d '' wg_before <"$wg_common/config"
  if [ "$wg_command" != config ]; then wg_keep_includes && wg_keep_hooks; fi
  printf %s "$wg_before" >"$wg_draft/config" || return
  wg_variables+=("GIT_COMMON_DIR=$wg_draft")
  wg_check_remote
}

# A worktree that was added elsewhere after this command started is hidden, and its record is not yet read-only.
wg_check_prune() {
  [[ $wg_command == worktree && $wg_rest == " prune "* ]] || return 0
  local record pointer open above
  for record in "$wg_common"/worktrees/*; do
    [[ -w $record && $record/gitdir -nt $wg_facts/facts.sh ]] && IFS= read -r pointer <"$record/gitdir" || continue
    above=$record
    while [[ $pointer == ../* ]]; do above=${above%/*} pointer=${pointer#../}; done
    [[ $pointer == /* ]] || pointer=$above/$pointer
    for open in "${wg_open[@]}"; do [[ $pointer == "$open"/* || -e $pointer ]] && continue 2; done
    echo "error: nothing was pruned, since the sandbox hides $pointer, which may still be there. Run this as a new command." >&2
    return 1
  done
}

# Git would rename the branch first, and then fail to update the read-only HEAD of the checkout that is on it.
wg_check_rename() {
  [[ $wg_command == branch && $wg_rest =~ \ (-[mM]|--move)\ ([^\ ]+)\ [^\ ] ]] || return 0
  local head branch=${BASH_REMATCH[2]}
  for head in "$wg_common/HEAD" "$wg_common"/worktrees/*/HEAD; do
    [[ -f $head && ! -w $head && $(<"$head") == "ref: refs/heads/$branch" ]] || continue
    echo "error: $branch was not renamed, since a checkout that the sandbox cannot change is on it." >&2
    return 1
  done
}

# A relative include counts from the real file.
wg_keep_includes() {
  [[ $wg_before == *\[[Ii]nclude* ]] || return 0
  local line text= relative='^([[:space:]]*path[[:space:]]*=[[:space:]]*)("?[^"/~[:space:]].*)'
  while IFS= read -r line; do
    if [[ $line =~ $relative ]]; then line=${BASH_REMATCH[1]}$(wg_quoted "$wg_common/")${BASH_REMATCH[2]}; fi
    text+=$line$'\n'
  done < <(printf '%s\n' "$wg_before")
  wg_before=$text
}

wg_keep_hooks() {
  local hooks hook
  if hooks=$(wg_git config --path core.hooksPath); then
    [[ $hooks == /* ]] || hooks=${wg_top:-$wg_own}/$hooks
    wg_before+=$'\n[core]\n\thooksPath = '$(wg_quoted "$wg_draft/hooks")$'\n'
  else
    hooks=$wg_common/hooks
  fi
  for hook in "$hooks"/*; do
    if [[ -f $hook && -x $hook && ${hook##*/} != *.* ]]; then
      ln -s "$wg_scripts/hook" "$wg_draft/hooks/${hook##*/}"
    fi
  done
  wg_variables+=("WORKGATE_GIT_HOOKS=$hooks")
}

wg_quoted() {
  local text=${1//\\/\\\\}
  printf '"%s"' "${text//\"/\\\"}"
}

# Git removes or renames a remote's branches before its settings, so a refusal has to come first.
wg_check_remote() {
  [[ $wg_command == remote && $wg_rest =~ \ (rename|remove|rm)\ (--[a-z-]*\ )*([^\ ]+) ]] || return 0
  printf %s "$wg_before" >"$wg_temp/trial"
  git config --file "$wg_temp/trial" --remove-section "remote.${BASH_REMATCH[3]}" 2>/dev/null || return 0
  wg_ask trial "$wg_temp/trial"
}

wg_close_draft() {
  [ -n "$wg_writes" ] || return 0
  local entry after
  for entry in "$wg_draft"/*; do
    case ${entry##*/} in config* | hooks | HEAD | *.lock) continue ;; esac
    # What git made here for the first time, such as the logs, belongs in the real directory.
    [[ -L $entry || -e $wg_common/${entry##*/} ]] || mv "$entry" "$wg_common/"
  done
  IFS= read -r after <"$wg_draft/HEAD"
  if [ "$after" != "$wg_head" ]; then git --git-dir="$wg_common" symbolic-ref HEAD "${after#ref: }"; fi
  if [ "$wg_command" = worktree ]; then wg_repair_worktrees; fi
  IFS= read -r -d '' after <"$wg_draft/config"
  [ "$after" = "$wg_before" ] || wg_ask change "$wg_draft/config"
}

# A new worktree's .git names the draft.
wg_repair_worktrees() {
  local record pointer
  for record in "$wg_common"/worktrees/*; do
    [[ -w $record && -f $record/gitdir ]] && IFS= read -r pointer <"$record/gitdir" || continue
    [[ $pointer == /* ]] || pointer=$record/$pointer
    if [[ -f $pointer && $(<"$pointer") == *"${wg_temp##*/}/common/"* ]]; then printf 'gitdir: %s\n' "$record" >"$pointer"; fi
  done
}

wg_ask() {
  local answer
  answer=$({ printf '%s\0' "$wg_own" "$1" "$wg_before" && cat "$2" && printf '\0'; } |
    NODE_OPTIONS= "$wg_node" "$wg_scripts/ask-gateway.cjs" "$wg_facts/socket")
  [ "$answer" = ok ] && return
  echo "error: ${answer:-the gateway did not answer}." >&2
  return 1
}
