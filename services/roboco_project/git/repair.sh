# Makes a checkout a working repository again, if an agent broke its .git or RoboCo's home has moved.
# No file of the working tree changes. Runs in the sandbox.
#
# $1: the mirror. $2: the commit to assume when the checkout has no HEAD.
if ! git --git-dir=.git rev-parse --git-dir >/dev/null 2>&1; then
    [ -d .git ] || rm -f .git
    rm -f .git/HEAD .git/config
    git init --quiet --template=
    git remote add origin "$1"
fi
mkdir -p .git/objects/info
# The agent's own git may be reading this file just now.
[ "$(cat .git/objects/info/alternates 2>/dev/null)" = "$1/objects" ] ||
    printf '%s/objects\n' "$1" >.git/objects/info/alternates
git rev-parse --quiet --verify 'HEAD^{commit}' >/dev/null || git reset --quiet "$2" --

