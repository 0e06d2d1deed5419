import { BlockList, isIP } from "node:net";

/** IANA's special-purpose ranges, and the address at which Azure's machines reach their host. */
const SPECIAL_IPV4 = [
  "0.0.0.0/8",
  "10.0.0.0/8",
  "100.64.0.0/10",
  "127.0.0.0/8",
  "168.63.129.16/32",
  "169.254.0.0/16",
  "172.16.0.0/12",
  "192.0.0.0/24",
  "192.0.2.0/24",
  "192.88.99.0/24",
  "192.168.0.0/16",
  "198.18.0.0/15",
  "198.51.100.0/24",
  "203.0.113.0/24",
  "224.0.0.0/3",
];
const NAT64_PREFIX = "64:ff9b::";

const specialIpv4 = rangesOf(SPECIAL_IPV4);
const globalIpv6 = rangesOf(["2000::/3", `${NAT64_PREFIX}/96`]);
/** Tunnels, ranges for documentation, and the special IPv4 ranges as a NAT64 gateway would translate them. */
const specialIpv6 = rangesOf([
  "2001::/23",
  "2001:db8::/32",
  "2002::/16",
  "3fff::/20",
  ...SPECIAL_IPV4.map((range) => NAT64_PREFIX + range.replace(/\d+$/, (bits) => String(Number(bits) + 96))),
]);

/** Whether an address is on the internet at large. This machine's own are not, even where anyone can route to them. */
export function isPublicAddress(address: string, ownAddresses: readonly string[]): boolean {
  if (isIP(address) === 0 || inRanges(rangesOf(ownAddresses), address)) return false;
  if (isIP(address) === 4) return !inRanges(specialIpv4, address);
  return inRanges(globalIpv6, address) && !inRanges(specialIpv6, address);
}

/** Each is an address, or a range such as `10.0.0.0/8`. Anything else is passed over. */
export function rangesOf(ranges: readonly string[]): BlockList {
  const list = new BlockList();
  for (const range of ranges) {
    const [, address = "", digits] = /^([^/]+)(?:\/(\d+))?$/.exec(range) ?? [];
    const allBits = isIP(address) === 4 ? 32 : 128;
    const bits = Number(digits ?? allBits);
    if (isIP(address) !== 0 && bits <= allBits) list.addSubnet(address, bits, familyOf(address));
  }
  return list;
}

export function inRanges(ranges: BlockList, address: string): boolean {
  return isIP(address) !== 0 && ranges.check(address, familyOf(address));
}

function familyOf(address: string): "ipv4" | "ipv6" {
  return isIP(address) === 4 ? "ipv4" : "ipv6";
}
