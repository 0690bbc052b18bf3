# shellcheck shell=sh
# A repository that is to sync everything, with one commit and one changed file.
set -e
git init -q -b main --template=
git config user.name A
git config user.email a@example.com
git config core.fsync all
git config maintenance.auto false
echo one >file
git add file
git commit -qm first
echo two >file
