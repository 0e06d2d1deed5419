# Joins standard input and output to HOST PORT through the session's proxy. It is ssh's ProxyCommand.
host=$1
case $host in *:*) host=[$host] ;; esac

exec 3<>"/dev/tcp/127.0.0.1/${ALL_PROXY##*:}" || exit
printf 'CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n' "$host:$2" "$host:$2" >&3
read -r _ status _ <&3
while read -r header <&3 && [ "$header" != $'\r' ]; do :; done
if [ "$status" != 200 ]; then
  cat <&3 >&2
  exit 1
fi

# A job in the background would otherwise be given an empty input.
cat <&0 >&3 2>/dev/null &
exec cat <&3 2>/dev/null
