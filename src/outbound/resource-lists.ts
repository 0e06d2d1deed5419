import type { Resources } from "./listing.js";

/** One instance's resources and templates, which are read when somebody first wants them. */
export class ResourceLists {
  /** The last ones that the server gave, which are used while it is slow to give new ones. */
  last: Resources | undefined;
  private current: Promise<Resources> | undefined;

  constructor(private readonly read: () => Promise<Resources>) {}

  /** With `fresh`, the server is asked again even if it announced no change. */
  get(fresh: boolean): Promise<Resources> {
    if (this.current && !fresh) return this.current;
    const lists = this.read();
    lists.then(
      (given) => (this.last = given),
      () => this.current === lists && this.forget(),
    );
    return (this.current = lists);
  }

  forget(): void {
    this.current = undefined;
  }
}
