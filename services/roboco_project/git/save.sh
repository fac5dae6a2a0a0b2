# Records all that is in a checkout as one commit, and changes none of its files or refs, nor its index.
# The commit's tree is the working tree, and its first parent is HEAD. Its other parents keep alive what is only
# staged, stashed, on another branch or left behind on a detached HEAD. Runs in the sandbox.
#
# It follows repair.sh, whose arguments it shares. $3: the message.
# Prints the commit, then "clean" or "dirty", then "whole" or "partial".
head=$(git rev-parse --verify 'HEAD^{commit}')

GIT_INDEX_FILE="$PWD/.git/roboco-index"
export GIT_INDEX_FILE
rm -f "$GIT_INDEX_FILE.lock"
{ cp -p .git/index "$GIT_INDEX_FILE" && git ls-files >/dev/null; } 2>/dev/null ||
    { rm -f "$GIT_INDEX_FILE" && git read-tree "$head"; }
committed=$(git rev-parse "$head^{tree}")
staged=$(git write-tree 2>/dev/null) || staged=$committed

extent=whole
git add --all --ignore-errors 2>/dev/null || extent=partial
tree=$(git write-tree)
# What changed inside a submodule or a nested repository is not in this tree.
git diff-files --quiet --ignore-submodules=none || extent=partial
if git diff-tree -r "$committed" "$tree" | grep -q '^:[0-9]* 160000'; then extent=partial; fi
# Nor are the commits that only such a repository has.
only_there=$(git -c core.quotePath=false ls-files --stage | grep ^160000 | cut -f2 | while IFS= read -r inner; do
    [ ! -e "$inner/.git" ] || git --git-dir="$inner/.git" rev-list -1 --all --not --remotes --tags || echo unknown
done)
[ -z "$only_there" ] || extent=partial

set -- "$3" -p "$head"
if [ "$staged" != "$committed" ] && [ "$staged" != "$tree" ]; then
    when=$(git log -1 --format=%cI "$head")
    set -- "$@" -p "$(GIT_AUTHOR_DATE=$when GIT_COMMITTER_DATE=$when git commit-tree -p "$head" -m Staged "$staged")"
fi
strays=$(git rev-list --all --reflog --not "$head" --remotes --tags --)
if [ -n "$strays" ]; then
    for stray in $(git merge-base --independent $strays); do set -- "$@" -p "$stray"; done
fi
if [ "$tree" = "$committed" ] && [ $# -eq 3 ]; then state=clean; else state=dirty; fi

commit=$(git commit-tree -m "$@" "$tree")
rm -f "$GIT_INDEX_FILE"
echo "$commit $state $extent"
