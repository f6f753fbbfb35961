-- For wrk: posts the file `request`, and counts the replies that differ from the file `expected`.
-- luacheck: globals wrk wrong setup response done

---@param name string
---@return string
local function read(name)
  local file = assert(io.open(name, "rb"))
  local text = file:read("*a")
  file:close()
  return text
end

local expected = read("expected")
local threads = {}

wrk.method = "POST"
wrk.body = read("request")
wrong = 0

function setup(thread)
  table.insert(threads, thread)
end

---@param status integer
---@param body string
function response(status, _, body)
  if status ~= 200 or body ~= expected then
    wrong = wrong + 1
  end
end

function done(summary)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.timeout
  print(string.format("counts %d %d", summary.requests, failed + threads[1]:get("wrong")))
end
