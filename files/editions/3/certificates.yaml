# src/envkiln/model/certificate_rules.py explains each key, and docs/guides/networks.md gives the reasons.
certificates:
  bundle: /etc/ssl/certs/ca-certificates.crt
  other_system_bundles: [/etc/pki/tls/certs/ca-bundle.crt, /etc/ssl/ca-bundle.pem, /etc/ssl/cert.pem]
  anchors: /usr/local/share/ca-certificates
  other_anchors: [/etc/pki/ca-trust/source/anchors, /etc/pki/trust/anchors]
  variables:
    - SSL_CERT_FILE # OpenSSL, httpx, uv and Go
    - REQUESTS_CA_BUNDLE # requests, and so pip, conda and boto3
    - CURL_CA_BUNDLE
    - GIT_SSL_CAINFO
    - NODE_EXTRA_CA_CERTS
    - GRPC_DEFAULT_SSL_ROOTS_FILE_PATH
  other_variables: [AWS_CA_BUNDLE, CONDA_SSL_VERIFY, PIP_CERT]
  in_prefixes: {ca-certificates: ssl/cacert.pem}
  in_site_packages: {certifi: certifi/cacert.pem, pip: pip/_vendor/certifi/cacert.pem}
