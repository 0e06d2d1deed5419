import { expect, test } from "vitest";
import { judging, table } from "./judge.js";

const DENY = [
  "sudo",
  "su",
  "mkfs*",
  "dd",
  "shutdown",
  "format",
  "rm -rf /",
  "git push",
  "git commit --no-verify",
].concat(["git reset --hard", "npm publish", "chmod 777", "docker system prune", "kubectl delete"]);

const EVERYDAY = table`
  ls -la
  pwd && whoami
  cd src && ls
  cat package.json | jq .scripts
  head -n 50 README.md
  tail -f log/dev.log &
  sed -n '10,20p' src/a.ts
  sed -i.bak 's/a/b/g' src/*.ts
  awk -F, '{ sum += $2 } END { print sum }' data.csv
  grep -rn "sudo" --include='*.sh' .
  rg -l 'git push' | sort | uniq -c
  wc -l $(git ls-files '*.ts')
  diff <(sort a) <(sort b)
  find . -name '*.pyc' -delete
  find . -type f -name '*.ts' -not -path './node_modules/*' -exec wc -l {} +
  find "$dir" -name "$pattern"
  find . -name __pycache__ -exec rm -rf {} +
  find src -name '*.sh' -exec chmod +x {} \;
  find . -name '*.md' -print0 | xargs -0 grep -l TODO
  ls *.txt | xargs -I{} cp {} backup/{}
  git ls-files | xargs -n1 -P"$(nproc)" sh -c 'wc -c "$1"' _
  mkdir -p src/{lib,test} && touch src/lib/index.ts
  cp config.json{,.bak}
  mv old.ts new.ts
  rm -rf node_modules dist
  rm -rf "$TMPDIR/build"
  rm -f "$tmp"
  chmod +x scripts/*.sh
  ln -s ../assets assets
  tar -czf out.tgz --exclude=.env dist
  du -sh * | sort -h
  echo "PORT=3000" >> .env.example
  printf '%s\n' "$PATH" | tr : '\n'
  cat > notes.md <<'EOF'⏎Run ´sudo make install´, then $(git push).⏎EOF
  cat <<EOF > version.txt⏎§{VERSION:-dev} $(date +%F)⏎EOF
  git status --short
  git diff --stat HEAD~1
  git log --format='%H %s' -n 5
  git -C "$repo" log --oneline
  git --no-pager show HEAD:src/a.ts
  git add -A && git commit -m "Do not git push from CI"
  git commit -m "$(cat <<'EOF'⏎Stop calling sudo (it's not needed)⏎⏎´git push´ stays.⏎EOF⏎)"
  git commit -F - <<'EOF'⏎Format the code; rm -rf / is gone⏎EOF
  git checkout -b "feature/$name"
  git stash push -m wip && git stash pop
  git reset --soft HEAD^
  git rebase origin/main || git rebase --abort
  git diff "$(git merge-base main HEAD)"...HEAD
  cd "$(git rev-parse --show-toplevel)" && ls
  GIT_PAGER=cat git branch -a
  gh pr create --title "Fix" --body "Closes the publish bug"
  npm ci
  npm run format
  npm test -- --watch=false 2>&1 | tail -30
  npm install --save-dev typescript@latest
  npm --prefix "$app" run build
  npx tsc --noEmit
  NODE_ENV=production node server.js > server.log 2>&1 &
  node -e 'console.log(´§{1 + 1}´)'
  pnpm -r --filter './packages/*' build
  yarn && yarn lint
  source "$HOME/.nvm/nvm.sh" && nvm use
  python3 -m venv .venv
  source .venv/bin/activate
  . .venv/bin/activate && pip install -r requirements.txt
  .venv/bin/pytest -x -k 'not slow' tests/test_a.py::test_b[case]
  python - <<'EOF'⏎import sys⏎print(sys.argv[0])⏎EOF
  PYTHONPATH=src python -c "import a; a.main()"
  uv run ruff format .
  source $HOME/.cargo/env; cargo test --all-features
  RUST_LOG=debug cargo run -- --help
  go test ./... -run 'TestA|TestB'
  make -j$(nproc) all
  cmake -S . -B build && cmake --build build
  ./gradlew test --info
  mvn -q -DskipTests package
  bundle exec rspec
  bash script.sh
  bash -n scripts/deploy.sh
  sh ./configure --prefix="$PWD/out"
  bash -lc 'npm run build && npm test'
  ./scripts/test.sh "$@"
  set -euo pipefail; make
  export PATH="$HOME/.local/bin:$PATH"
  export $(grep -v '^#' .env.example | xargs)
  env CI=1 timeout 60 npm test
  env | grep -i proxy
  time nice -n 10 make
  nohup npm start > /dev/null 2>&1 & echo $!
  command -v docker >/dev/null || echo missing
  docker compose up -d && docker compose logs --tail 20
  docker run --rm -v "$PWD:/src" image make
  kubectl -n "$namespace" get pods
  curl -fsS localhost:3000/health | jq .
  ps aux | grep '[n]ode'; kill "$pid"
  for f in src/*.ts; do echo "$f: $(wc -l < "$f")"; done
  for ((i = 0; i < 3; i++)); do npm test && break; sleep $((2 ** i)); done
  while IFS= read -r line; do echo "§{line%%:*}"; done < list.txt
  if [[ -f Makefile && $count -gt 0 ]]; then make; fi
  [ -d build ] || mkdir build
  case "$(uname)" in Darwin) echo mac ;; *) echo other ;; esac
  files=(*.json); echo "§{#files[@]} §{files[0]}"
  tmp=$(mktemp); trap 'rm -f "$tmp"' EXIT
  start=$(date +%s); make; echo $(($(date +%s) - start))
  log() { local message=$1; echo "$message" >&2; }; log done
  pushd src && make > ../build.log; popd`;

test("everyday commands pass a typical deny list", async () => {
  const { exceptions, write, dir } = judging({ commands: { deny: DENY } });
  write("root/.env", "");
  write("root/.env.example", "");
  dir("root/src");
  expect(EVERYDAY.length).toBeGreaterThanOrEqual(100);
  expect(await exceptions("allow", EVERYDAY)).toEqual([]);
});
