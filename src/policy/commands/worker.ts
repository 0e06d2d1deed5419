// The entry point of the thread that jobs.ts starts.
import { serveJobs } from "../../async/worker-pool.js";
import { JOBS } from "./jobs.js";

serveJobs(JOBS);
