  5400 TXT "the including file's owner"
$TTL 42
@ TXT "included"
$ORIGIN moved
here A 192.0.2.11
