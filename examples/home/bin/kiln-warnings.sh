# A user's own job: print the kiln log's new warnings. No output means no message.
seen=$(cat workspace/kiln.seen 2>/dev/null || echo 0)
tail -n "+$((seen + 1))" workspace/kiln.log | sed -n 's/.*WARN /Kiln: /p'
wc -l < workspace/kiln.log > workspace/kiln.seen
