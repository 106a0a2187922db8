# shellcheck shell=bash
# Bash completion for vkserve, as `vkserve --completion-bash` prints it.

# COMMAND FLAG KIND, where KIND says what follows the flag: none, file, other, or its values with bars between.
_vkserve_flags='
@FLAGS@
'

_vkserve() {
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    local command=${COMP_WORDS[1]} owner flag kind wanted=none choices='' commands=''
    [[ $command == -* ]] && command=serve
    while read -r owner flag kind; do
        [[ " $commands " == *" $owner "* ]] || commands+=" $owner"
        [[ $owner == "$command" ]] || continue
        choices+=" $flag"
        [[ $flag == "$previous" ]] && wanted=$kind
    done <<<"$_vkserve_flags"

    if ((COMP_CWORD == 1)) && [[ $word != -* ]]; then
        choices=$commands
    elif [[ $wanted == file || ($wanted == none && $command == compare && $word != -*) ]]; then
        compopt -o default 2>/dev/null # leaves file names to readline
        choices=
    elif [[ $wanted == other ]]; then
        choices=
    elif [[ $wanted != none ]]; then
        choices=${wanted//|/ }
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -F _vkserve vkserve
