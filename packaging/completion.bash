# shellcheck shell=bash

# _vigil_offer KIND [WORDS]
_vigil_offer() {
  local word=${COMP_WORDS[COMP_CWORD]} how
  [[ $word == = ]] && word=
  case $1 in
    words) how=(-W "$2") ;;
    folder) how=(-d) ;;
    file) how=(-f) ;;
    command) how=(-c) ;;
    pid) how=(-W "$(cd /proc && echo [0-9]*)") ;;
    *) return ;;
  esac
  [[ $1 == words || $1 == pid ]] || compopt -o filenames 2>/dev/null
  mapfile -t COMPREPLY < <(compgen "${how[@]}" -- "$word")
}

# The words from $1 on are the profiled command's.
_vigil_offer_command() {
  if declare -F _command_offset >/dev/null; then
    _command_offset "$1"
  elif (($1 == COMP_CWORD)); then
    _vigil_offer command
  else
    _vigil_offer file
  fi
}

_vigil() {
  local command=${COMP_WORDS[1]} operands flags value index word
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then
    _vigil_offer words "$(_vigil_table) help --help --version"
    return
  elif [[ $command == help ]]; then
    _vigil_offer words "$(_vigil_table)"
    return
  fi
  read -r operands flags <<<"$(_vigil_table "$command")"
  # bash makes words of their own of the = and : in --flag=value and 0-63:8.
  for ((index = 2; index < COMP_CWORD; index++)); do
    word=${COMP_WORDS[index]}
    if [[ $word == [=:] ]]; then
      value=${value:-none}
    elif [[ ${value:-} ]]; then
      value=
    elif [[ $word == -?* && $word != -- ]]; then
      value=$(_vigil_table "$command" "$word")
    elif [[ $operands == command ]]; then
      [[ $word == -- ]] && ((index++))
      _vigil_offer_command "$index"
      return
    fi
  done
  if [[ ${value:-} ]]; then
    _vigil_offer "${value%% *}" "${value#* }"
  elif [[ ${COMP_WORDS[COMP_CWORD]} == -* ]]; then
    _vigil_offer words "$flags"
  elif [[ $operands == command ]]; then
    _vigil_offer_command "$COMP_CWORD"
  else
    _vigil_offer "$operands"
  fi
}

complete -F _vigil vigil
