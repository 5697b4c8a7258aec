# shellcheck shell=bash
# Certificates and stores as openssl and keytool make them, for the group kafka-logins.

# new_key NAME KIND: KIND is rsa, or a curve such as P-256.
new_key() {
  if [[ $2 == rsa ]]; then
    openssl genpkey -algorithm RSA -out "$1.key"
  else
    openssl genpkey -algorithm EC -pkeyopt "ec_paramgen_curve:$2" -out "$1.key"
  fi
}

# self_sign NAME KIND COMMON_NAME [OPTION]..
self_sign() {
  new_key "$1" "$2"
  openssl req -x509 -key "$1.key" -subj "/CN=$3" -days 30 -out "$1.pem" "${@:4}"
  cat "$1.key" "$1.pem" >"$1.both"
}

# issue NAME KIND COMMON_NAME ISSUER EXTENSIONS [OPTION]..: with no extensions, the certificate is of version 1.
issue() {
  new_key "$1" "$2"
  local subject=(-new -key "$1.key" -subj "/O=Plant/CN=$3") issuer=(-CA "$4.pem" -CAkey "$4.key" -days 30 -out "$1.pem")
  if [[ $5 ]]; then
    openssl req "${subject[@]}" | openssl x509 -req "${issuer[@]}" -extfile <(echo "$5") "${@:6}"
  else
    openssl req "${subject[@]}" | openssl x509 -req "${issuer[@]}" "${@:6}"
    # Since 3.2, OpenSSL makes version 1 only on request.
    [[ $(openssl x509 -in "$1.pem" -text) == *'Version: 1 '* ]] || openssl req -x509v1 "${subject[@]}" "${issuer[@]}" "${@:6}"
  fi
  cat "$1.key" "$1.pem" "$4.pem" >"$1.both"
}

# issue_in_utf16 NAME COMMON_NAME: the name is a BMPString.
issue_in_utf16() {
  new_key "$1" P-256
  openssl req -new -key "$1.key" -subj "/CN=$2" -config <(printf '[req]\nstring_mask=MASK:0x800\ndistinguished_name=req\n') |
    openssl x509 -req -CA ca.pem -CAkey ca.key -days 30 -out "$1.pem"
  [[ $(openssl x509 -in "$1.pem" -noout -subject -nameopt show_type) == *BMPSTRING* ]]
  cat "$1.key" "$1.pem" ca.pem >"$1.both"
}

make_certificates() {
  self_sign ca rsa root
  self_sign ca-521 P-521 root-521
  self_sign ca-256 P-256 root-256
  self_sign namesake rsa root
  self_sign namesake-521 P-521 root-521
  self_sign self rsa localhost
  self_sign namesake-self rsa localhost
  self_sign signer P-256 localhost -addext keyUsage=critical,keyCertSign
  new_key plain P-256
  openssl req -new -key plain.key -subj /CN=localhost |
    openssl x509 -req -key plain.key -days 30 -extfile <(echo basicConstraints=CA:FALSE) -out plain.pem
  cat plain.key plain.pem >plain.both
  issue limited P-256 limited ca $'basicConstraints=critical,CA:TRUE\nnameConstraints=permitted;DNS:plant.test'

  issue v1 rsa localhost ca ''
  issue cn P-256 localhost ca basicConstraints=CA:FALSE
  issue address P-256 localhost ca subjectAltName=IP:127.0.0.2
  issue flagged P-256 broker ca $'basicConstraints=CA:TRUE\nsubjectAltName=DNS:localhost'
  issue p521 P-521 broker ca-521 subjectAltName=DNS:localhost
  issue sha512 P-384 broker ca-256 subjectAltName=DNS:localhost -sha512
  issue_in_utf16 wide localhost

  issue stranger P-256 another.test ca ''
  issue expired P-256 localhost ca basicConstraints=CA:FALSE -days -1
  issue overruled P-256 localhost ca subjectAltName=DNS:another.test
  issue client P-256 localhost ca extendedKeyUsage=clientAuth
  issue sha1 P-256 localhost ca '' -sha1
  issue underling P-256 localhost stranger ''
  issue outside P-256 localhost limited ''
  issue minted P-256 broker plain subjectAltName=DNS:localhost
}

make_stores() {
  local pass=pass:Hunter2 keytool=(keytool -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC -noprompt -storepass Hunter2)
  openssl pkcs8 -topk8 -in v1.key -passout $pass -out aes.key
  openssl pkcs8 -topk8 -in v1.key -passout $pass -v2 des3 -v2prf hmacWithSHA1 -out des.key
  openssl pkcs8 -topk8 -in v1.key -passout $pass -v1 PBE-SHA1-3DES -out pbe.key
  openssl rsa -traditional -in v1.key -passout $pass -des3 -out traditional.key
  openssl ec -in p521.key -passout $pass -aes256 -out traditional-521.key
  cat pbe.key v1.pem >encrypted.both
  openssl x509 -in ca.pem -outform der -out ca.der
  openssl pkcs12 -export -in v1.both -passout $pass -out openssl.p12
  openssl pkcs12 -export -in v1.both -passout $pass -legacy -out legacy.pfx
  openssl pkcs12 -export -in v1.both -passout pass: -out open.p12
  openssl pkcs12 -export -in ca.pem -nokeys -passout $pass -out trust-openssl.p12

  "${keytool[@]}" -importcert -file ca.pem -keystore trust-pkcs12.jks
  "${keytool[@]}" -importcert -file ca.pem -keystore trust.jks -storetype JKS
  "${keytool[@]}" -importkeystore -srckeystore openssl.p12 -srcstorepass Hunter2 -srcalias 1 -destkeystore keys.jks \
    -deststoretype JKS -destkeypass Hunter2-key
  # The broker trusts only the second of these two keys.
  "${keytool[@]}" -genkeypair -keyalg EC -dname CN=first -alias first -keystore keytool.p12
  "${keytool[@]}" -genkeypair -keyalg EC -dname CN=second -alias second -keystore keytool.p12
  openssl pkcs12 -in keytool.p12 -passin $pass -nokeys | sed -n '/friendlyName: second/,/END/p' | openssl x509 -out second.pem
  cat ca.pem ca-521.pem second.pem >clients.pem
}

# Makes the files afresh, since they expire, and tells the tests where they are.
need_stores() {
  need openssl
  need keytool default-jdk-headless
  export BATCHLING_STORES=$SCRATCH/stores
  mkdir -p "$BATCHLING_STORES"
  echo "Making certificates and stores; what the tools say is in $BATCHLING_STORES/log"
  (
    cd "$BATCHLING_STORES" || exit
    make_certificates
    make_stores
  ) 2>"$BATCHLING_STORES/log"
}
