-- For wrk: posts the file `request` with `TASK_ID` replaced by random lines of the file `ids`, and
-- counts the replies that do not hold a task's right result.
-- luacheck: globals wrk wrong setup request response done

local template = assert(io.open("request", "rb")):read("*a")
local ids, threads = {}, {}
for id in io.lines("ids") do
  table.insert(ids, id)
end

wrong = 0

function setup(thread)
  table.insert(threads, thread)
end

---@return string
function request()
  local id = ids[math.random(#ids)]
  wrk.headers["Mcp-Name"] = id
  return wrk.format("POST", nil, nil, (template:gsub("TASK_ID", id)))
end

---@param status integer
---@param body string
function response(status, _, body)
  if status ~= 200 or not body:find('"Counted 0 steps."', 1, true) then
    wrong = wrong + 1
  end
end

function done(summary)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.timeout
  print(string.format("counts %d %d", summary.requests, failed + threads[1]:get("wrong")))
end
