/**
 * A collection for things that come and go with every call. In a long-lived `Set` or `Map`, V8's outgrown tables go on
 * pointing at entries that have left, which carries whole calls into the old generation and triples the time spent collecting.
 */
export class SlotList<T extends object> implements Iterable<T> {
  size = 0;
  /** A vacant slot holds the number of the next. A separate list of vacant slots would be allocated anew each time it ran empty. */
  private readonly slots: (T | number)[] = [];
  private vacant = 0;

  /** Gives the number to remove it by, once. */
  add(value: T): number {
    const slot = this.vacant;
    this.vacant = slot < this.slots.length ? (this.slots[slot] as number) : slot + 1;
    this.slots[slot] = value;
    this.size++;
    return slot;
  }

  at(slot: number): T | undefined {
    const value = this.slots[slot];
    return typeof value === "number" ? undefined : value;
  }

  remove(slot: number): void {
    this.slots[slot] = this.vacant;
    this.vacant = slot;
    this.size--;
  }

  *[Symbol.iterator](): Iterator<T> {
    for (const value of this.slots) if (typeof value !== "number") yield value;
  }
}

/** A `SlotList` whose values are looked up by numeric ids. */
export class SlotMap<T extends object> {
  private readonly list = new SlotList<T>();
  private readonly slots = new Map<number, number>();

  get size(): number {
    return this.slots.size;
  }

  set(id: number, value: T): void {
    this.slots.set(id, this.list.add(value));
  }

  has(id: number): boolean {
    return this.slots.has(id);
  }

  get(id: number): T | undefined {
    const slot = this.slots.get(id);
    return slot === undefined ? undefined : this.list.at(slot);
  }

  delete(id: number): void {
    const slot = this.slots.get(id);
    if (slot !== undefined) this.list.remove(slot);
    this.slots.delete(id);
  }

  /** The oldest first. */
  *values(): Iterable<T> {
    for (const slot of this.slots.values()) yield this.list.at(slot) as T;
  }
}
