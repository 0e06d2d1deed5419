import { serveJobs } from "../../../async/worker-pool.js";
import { applyEdits } from "./edit-job.js";

serveJobs({ applyEdits });
