# Names that packages use in place of SPDX's, compared without regard to case. A name that fits several licences, such
# as "BSD License", is left out: it stays as it was declared.
spdx:
  Apache-2.0:
    - Apache 2
    - Apache 2.0
    - Apache 2.0 License
    - Apache License 2.0
    - Apache License Version 2.0
    - Apache License, Version 2.0
    - Apache Software License
    - Apache Software License 2.0
    - Apache v2.0
    - Apache-2
    - Apache2
  Artistic-1.0-Perl: [Artistic]
  Artistic-2.0: [Artistic-2]
  BSD-2-Clause: [2-clause BSD, BSD 2-Clause, BSD 2-Clause License, Simplified BSD]
  BSD-3-Clause: [3-Clause BSD, 3-Clause BSD License, BSD 3-Clause, BSD 3-Clause License, BSD-3, Modified BSD, New BSD]
  CC0-1.0: [CC0]
  ISC: [ISC License, ISC License (ISCL)]
  LicenseRef-Public-Domain: [public domain, public-domain]
  MIT: [Expat, MIT License]
  MPL-2.0: [MPL 2.0, Mozilla Public License 2.0 (MPL 2.0)]
  OLDAP-2.8: [OpenLDAP-2.8]
  PSF-2.0: [PSF, PSFL, Python Software Foundation License]
# Patterns of declarations that mean proprietary terms.
proprietary:
  - proprietary
  - \beula\b
  - end.user.licen[cs]e
  - licen[cs]e.agreement
  - nvidia
  - intel.?simplified
