# Records all that is in a checkout as one commit, and changes none of its files or refs, nor its index.
# The commit's tree is the working tree, and its first parent is HEAD. Its other parents keep alive what is only
# staged, stashed, on another branch, left behind on a detached HEAD or inside a nested repository.
# Runs in the sandbox.
#
# It follows repair.sh, whose arguments it shares. $3: the message.
# Prints the commit, then "clean" or "dirty", then "whole" or "partial".
message=$3

# With a fixed time, saving the same thing again gives the same commit.
timeless_commit() (
    export GIT_AUTHOR_DATE='@946684800 +0000' GIT_COMMITTER_DATE='@946684800 +0000'
    git commit-tree "$@"
)

# Sets `commit`, `state` and `extent` for the repository of this folder. $1 is the command that makes the commit.
snapshot() {
    commit_with=$1
    own=$(git rev-parse --absolute-git-dir)
    head=$(git rev-parse --quiet --verify 'HEAD^{commit}') || head=$(timeless_commit -m Empty "$(git mktree </dev/null)")
    published=--remotes
    [ -z "$(git remote)" ] || published='--remotes --tags'

    export GIT_INDEX_FILE="$own/roboco-index"
    rm -f "$GIT_INDEX_FILE.lock"
    { cp -p "$own/index" "$GIT_INDEX_FILE" && git ls-files >/dev/null; } 2>/dev/null ||
        { rm -f "$GIT_INDEX_FILE" && git read-tree "$head"; }
    committed=$(git rev-parse "$head^{tree}")
    staged=$(git write-tree 2>/dev/null) || staged=$committed

    extent=whole
    if ! git add --all --ignore-errors 2>/dev/null; then
        git diff-files --quiet --ignore-submodules=all || extent=partial
        # A repository with no commit cannot be added, and is listed with a slash.
        left_out=$(git -c core.quotePath=false ls-files --others --exclude-standard)
        if printf %s "$left_out" | grep -qv '/$'; then extent=partial; fi
    fi
    tree=$(git write-tree)

    set -- -p "$head"
    if [ "$staged" != "$committed" ] && [ "$staged" != "$tree" ]; then
        set -- "$@" -p "$(timeless_commit -p "$head" -m Staged "$staged")"
    fi
    strays=$(git rev-list --exclude=refs/roboco/saved --all --reflog --not "$head" $published --)
    if [ -n "$strays" ]; then
        for stray in $(git merge-base --independent $strays); do set -- "$@" -p "$stray"; done
    fi
    while IFS= read -r inner; do
        case $inner in '"'*) extent=partial ;; esac
        [ -n "$inner" ] && [ -e "./$inner/.git" ] || continue
        # In a condition, the shell would not stop at the first failure.
        set +e
        said=$(set -e; bundle_nested "$inner" </dev/null)
        set -e
        [ "${said%% *}" = whole ] || extent=partial
        if bundle=${said#* } && [ -n "$bundle" ]; then
            holder=$(printf '100644 blob %s\tsaved.bundle\n' "$(git hash-object -w --no-filters "$bundle")" | git mktree)
            rm -f "$bundle"
            set -- "$@" -p "$(timeless_commit -m "Nested repository at ${inner%/}" "$holder")"
        fi
    done <<END
$(git -c core.quotePath=false ls-files --stage | grep ^160000 | cut -f2; printf %s "${left_out-}" | grep '/$' || :)
END

    if [ "$tree" = "$committed" ] && [ $# -eq 2 ]; then state=clean; else state=dirty; fi
    commit=$($commit_with -m "$message" "$@" "$tree")
    rm -f "$GIT_INDEX_FILE"
}

# Prints the extent, then the path of a bundle with what only this submodule or nested repository has, if anything.
# As a bundle, it brings none of that repository's published history, which may be large or cut short.
bundle_nested() {
    cd "./$1"
    unset GIT_INDEX_FILE left_out
    export GIT_CEILING_DIRECTORIES="${PWD%/*}"
    snapshot timeless_commit
    bundle=
    if [ "$state" = dirty ] || [ -n "$(git rev-list -1 "$head" --not $published --)" ]; then
        bundle=$own/roboco.bundle
        rm -f "$bundle.lock"
        git update-ref refs/roboco/saved "$commit"
        git -c pack.threads=1 bundle create --quiet "$bundle" refs/roboco/saved --not $published
        git update-ref -d refs/roboco/saved
    fi
    echo "$extent $bundle"
}

snapshot 'git commit-tree'
echo "$commit $state $extent"
