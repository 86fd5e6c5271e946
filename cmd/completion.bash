# Bash completion for opfit. Commands, flags and choices are read from --help, so they are never out of date.
_opfit() {
  local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} help offers
  if ((COMP_CWORD == 1)); then
    offers="--help --version $("$1" --help | sed -n '/^Subcommands:/I,/^$/s/^  \([a-z]\+\).*/\1/p')"
  else
    help=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null)
    [[ $previous == targets ]] && previous=name
    offers=$(grep -F -e "  $previous TEXT:{" <<<"$help" | sed 's/.*{\(.*\)}.*/\1/; s/,/ /g')
    [[ -z $offers && $word == -* ]] && offers=$(grep -oE -e '--[a-z][a-z0-9_-]*' <<<"$help" | sort -u)
  fi
  mapfile -t COMPREPLY < <(compgen -W "$offers" -- "$word")
}
complete -o default -F _opfit opfit
