#!/bin/bash
# Turns what `tmux capture-pane -p -e -N` prints of a theme with #rrggbb colours into an SVG, a column to a character.
# Usage: svg.sh COLUMNS ROWS < capture > picture.svg
set -euo pipefail
export LC_ALL=C.UTF-8

readonly wide=9 high=19 margin=12 sgr=$'^\e\\[([0-9;:]*)m(.*)'
ink='#d5dae2' paper='#14171c' bold='' underlined=''
ground='' shapes='' words='' row=0

take_style() {
    local codes code colour
    IFS=';' read -ra codes <<<"${1:-0}"
    set -- "${codes[@]}"
    while (($#)); do
        code=$1
        shift
        case $code in
        0) bold='' underlined='' ;;
        1) bold=' font-weight="bold"' ;;
        4) underlined=' text-decoration="underline"' ;;
        38 | 48)
            printf -v colour '#%02x%02x%02x' "$2" "$3" "$4"
            shift 4
            if ((code == 38)); then ink=$colour; else paper=$colour; fi
            ;;
        esac
    done
}

# Borders are drawn as lines, since a font leaves gaps between them. Each word has its own place, whatever the font.
put() {
    local text=$1 x=$((margin + column * wide)) y=$((margin + row * high)) width=$((${#1} * wide)) line=''
    local middle=$((x + wide / 2)).5 level=$((y + high / 2)).5
    case $text in
    ' '*) ;;
    ─*) line="M$x ${level}h$width" ;;
    ━*) line="M$x ${level}h${width}v1h-$width" ;;
    │) line="M$middle ${y}v$high" ;;
    ┌) line="M$middle $((y + high))V${level}H$((x + wide))" ;;
    ┐) line="M$middle $((y + high))V${level}H$x" ;;
    └) line="M$middle ${y}V${level}H$((x + wide))" ;;
    ┘) line="M$middle ${y}V${level}H$x" ;;
    *)
        text=${text//'&'/'&amp;'} text=${text//'<'/'&lt;'} text=${text//'>'/'&gt;'}
        words+="<text x=\"$x\" y=\"$((y + 14))\" textLength=\"$width\" fill=\"$ink\"$bold$underlined>$text</text>"$'\n'
        ;;
    esac
    ground=${ground:-$paper}
    [[ $paper == "$ground" ]] || shapes+="<path d=\"M$x ${y}h${width}v${high}h-$width\" fill=\"$paper\" shape-rendering=\"crispEdges\"/>"$'\n'
    [[ -z $line ]] || shapes+="<path d=\"$line\" stroke=\"$ink\" fill=\"none\"/>"$'\n'
    column=$((column + ${#1}))
}

readonly piece=$'^( +|─+|━+|[│┌┐└┘]|[^ ─━│┌┐└┘\e]+)(.*)'
while IFS= read -r rest; do
    column=0
    while [[ $rest =~ $sgr ]] || [[ $rest =~ $piece ]]; do
        if [[ $rest == $'\e'* ]]; then step=take_style; else step=put; fi
        rest=${BASH_REMATCH[2]}
        $step "${BASH_REMATCH[1]}"
    done
    row=$((row + 1))
done

width=$(($1 * wide + 2 * margin)) height=$(($2 * high + 2 * margin))
cat <<SVG
<svg xmlns="http://www.w3.org/2000/svg" width="$width" height="$height" viewBox="0 0 $width $height"
 font-family="'DejaVu Sans Mono', Menlo, Consolas, monospace" font-size="15">
<rect width="$width" height="$height" rx="8" fill="$ground"/>
$shapes$words</svg>
SVG
