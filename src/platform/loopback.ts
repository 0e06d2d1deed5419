/** Takes a host name or an address, with or without IPv6's brackets. */
export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.(25[0-5]|2[0-4]\d|1?\d?\d)){3}|::1|\[::1\])$/.test(host);
}
