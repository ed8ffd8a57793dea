format: 1
description: The SPHN-like layout of Jhee et al. (ESWC 2025). Values lie three hops
  from the patient, codes two.
order_within: group
shapes:
- shapes-0/sphn.ttl
